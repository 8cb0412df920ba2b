/* What the fixers that drive a project's own tools share. A preset is one tool's entry in config/fixers/. */
#pragma once

#include "base/json.h"

/* Whether the output has one of the preset's "signs". */
bool preset_shows(const json_t *preset, const char *output);

/* Appends those of a command's words that are among the preset's "switches", or its "options" with their values. */
void preset_options_take(const json_t *preset, char *const *words, Strings *out);

/* False if the commit's own 'files' may supply a formatter or linter, which could then write or offer anything. */
bool tools_are_installed(const Strings *files);
