/* The forms in which tools report their findings and fixes. */
#pragma once

#include "stages/tools/finding.h"

/* Appends the findings in 'text'. The dialects "rustc", "clang-tidy" and "fix-it" give edits only where the tool calls
 * them safe, and "rustc-guesses" only where it does not. False if the text is not in that form. */
bool dialect_read(const char *dialect, const char *text, Findings *out);
