/* Shell text that repeats recorded calls. It runs only in a sandbox, and the calls' words stay words in it. */
#pragma once

#include "stages/tools/recording.h"

/* Calls of one tool that one of its fixes is for. Starts zeroed, and borrows from the recording. */
typedef struct ToolCalls {
    const Recording *recording;
    const Tool *tool;
    const ToolFix *fix;
    const ProgramCall **items;
    size_t count;
    ProgramCall usual; /* The only one, where the output alone shows the tool. */
} ToolCalls;

/* The outermost calls that failed the check. For a formatter, with none of those: the ones that did not. */
void tool_calls_find(const Recording *recording, const Tool *tool, const ToolFix *fix, ToolCalls *ret_calls);
void tool_calls_release(ToolCalls *calls);

/* Appends lines that run 'form' for the call, in its folder and with its variables, and set $status if it fails. The
 * form has the functions of config/tools/prelude.sh, and the texts of the object 'values', which may be NULL, as
 * variables. */
void call_script_add(Buffer *script, const ToolCalls *calls, const ProgramCall *call, const char *form,
                     const json_t *values);
/* Runs such lines. */
int call_script_run(Fork *fork, const Buffer *script, const char *part, ForkRun *ret_run, Error *err);
