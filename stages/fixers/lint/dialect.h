/* The forms in which tools report their findings and fixes. */
#pragma once

#include "stages/fixers/lint/finding.h"

/* Appends the findings in 'text', with edits only where the tool calls them safe. The dialects are "ruff", "eslint",
 * "rustc", "clang-tidy" and "fix-it". False if the text is not in that form. */
bool dialect_read(const char *dialect, const char *text, Findings *out);
