/* What darn knows of formatters, linters and test runners: one file each, in config/tools and in the operator's folder.
 * docs/reference/tools.md explains the keys. */
#pragma once

#include "base/json.h"

/* The fixer that uses a fix. */
typedef enum FixKind { FIX_FORMAT, FIX_LINT, FIX_EXPECT } FixKind;

/* In both structs, what the file leaves out is NULL. */
typedef struct ToolFix {
    FixKind fixer;
    const char *run, *when, *shows, *finds, *sign, *report, *guess;
    json_t *usual, *guessed_rules;
    bool only_in_code;
} ToolFix;

typedef struct Tool {
    const char *name, *rules, *version;
    json_t *programs, *drop, *focus;
    ToolFix *fixes;
    size_t fix_count;
} Tool;

/* Reads the files once. -EINVAL names the file and the line of a fault in one of the operator's. */
int tools_load(Error *err);
/* The list ends in one with no name, lives as long as the process, and is safe from threads. After a fault it lacks the
 * operator's later files. */
const Tool *tools_known(void);

#define FOR_EACH_TOOL(variable) for (const Tool *(variable) = tools_known(); (variable)->name; (variable)++)
#define FOR_EACH_FIX(variable, tool)                                                                                   \
    for (const ToolFix *(variable) = (tool)->fixes; (variable) != (tool)->fixes + (tool)->fix_count; (variable)++)

/* How many of a command's words lead up to the tool's own arguments, as "python3 -m black" does. 0 if it does not call
 * the tool. */
size_t tool_launcher_size(const Tool *tool, const Strings *words);
/* Appends the arguments without those that the tool's "drop" names. */
void tool_arguments_keep(const Tool *tool, char *const *arguments, Strings *out);
