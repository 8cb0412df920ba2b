/* Reads shell text roughly, to learn what it runs. Nothing is expanded, and nothing read here is ever run as shell. */
#pragma once

#include "base/buffer.h"

/* Starts zeroed. Each command is its words without quotes, from the program's name on; none is empty. */
typedef struct ShellCommands {
    Strings *items;
    size_t count;
} ShellCommands;

/* Appends the simple commands, also those in pipelines, lists and substitutions. False if a bracket, or a quote
 * on the last line, is left open. */
bool shell_split(const char *text, ShellCommands *out);
void shell_commands_release(ShellCommands *commands);

/* Appends the files that the text runs, directly or through an interpreter, as clean paths from 'folder' on. */
void shell_scripts(const char *text, const char *folder, Strings *out);
/* Where a relative path leads from the folder, going by its text alone. The caller frees it. */
char *shell_path(const char *folder, const char *path);
