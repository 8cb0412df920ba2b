/* What a command of `darn` declares, and what it is given. A new command is one Command and one row in main.c. */
#pragma once

#include "base/json.h"

/* Tables end with a zeroed row. Written `--name VALUE`, `--name=VALUE`, `-l VALUE` or `-lVALUE`. */
typedef struct CommandOption {
    const char *name;  /* Without the dashes. */
    const char *value; /* What help calls its value; NULL for a flag. */
    const char *help;
    char letter;  /* 0 for none. */
    bool repeats; /* Without it, a second value is refused. */
} CommandOption;

typedef struct Command Command;

typedef struct GivenOption {
    const CommandOption *option;
    const char *value;
} GivenOption;

typedef struct Invocation {
    const Command *command;
    Strings words;    /* "darn" and the names that led to the command. */
    Strings operands; /* Including everything after "--". */
    GivenOption *given;
    size_t given_count;
    char *state; /* The absolute state directory. */
    bool json;
} Invocation;

/* The error that ends `darn` with EXIT_FAILED. */
#define COMMAND_FAILED (-ECANCELED)

struct Command {
    const char *name;
    const char *summary; /* One line, for lists of commands. */
    const char
        *operands;       /* As in "PROJECT [REF]", which is enforced: '[' starts what is optional, "..." allows more. */
    const char *details; /* Paragraphs for --help; may be NULL. */
    const char *examples; /* One per line; may be NULL. */
    const CommandOption *options;
    /* Returns the exit status, having printed its own output (with --json, exactly one document). Or prints no document
     * and returns an error, which is shown for it: -EINVAL exits 2, COMMAND_FAILED 1, -EINTR 130 and any other 3. */
    int (*run)(const Invocation *call, Error *err);
    const Command *const *commands; /* In place of 'run': nested commands, ending with NULL. */
    int error_status;               /* If not 0, the exit status of every error, usage included. */
};

/* The error that ends `darn` with the status that a job or the daemon named. */
int command_error_for(int64_t exit_status);

/* These take an option's long name, and return what lives as long as the call. NULL if it was not given. */
const char *invocation_value(const Invocation *call, const char *name);
bool invocation_has(const Invocation *call, const char *name);
/* Appends every value of an option that repeats, in order. */
void invocation_values(const Invocation *call, const char *name, Strings *out);
/* Sets each of the options that was given in 'object', under its name. 'names' ends with NULL, and may be NULL. */
void invocation_copy(const Invocation *call, const char *const *names, json_t *object);
/* NULL past the last. */
const char *invocation_operand(const Invocation *call, size_t index);

/* A decimal number within bounds; 'what' names it in the error. */
int argument_integer(const char *what, const char *text, int64_t least, int64_t most, int64_t *ret_number, Error *err);

/* Finds the command below 'root' and sorts the arguments. Even after a failure 'json' is set, 'command' is the deepest
 * that was found, and the call must be released. */
int invocation_parse(const Command *root, char *const *arguments, Invocation *ret_call, Error *err);
void invocation_release(Invocation *call);

/* The options that every command takes. */
extern const CommandOption common_options[];

void help_print(const Invocation *call);
