/* What the readers of CI files share: a job as shell sessions, and its translation into `setup` and a check. */
#pragma once

#include "config/document.h"
#include "job/init/init.h"

/* Parses a CI file into *ret_document, and returns it as JSON whose scalars are all strings, or NULL after a note. */
json_t *ci_parse(const Place *place, const Buffer *text, Document *ret_document);

/* Whether the text holds one of the phrases, which are separated by '|', as whole words in any case. */
bool ci_mentions(const char *text, const char *phrases);
bool ci_names_test(const char *text);
bool ci_names_delivery(const char *name);
bool ci_names_other_system(const char *name);
bool ci_is_variable(const char *name);
/* Without the white space around it. The caller frees it. */
char *ci_trim(const char *text, size_t size);

/* Notes that a step is left out. Returns false if it looks like a test: a check without it would pass too easily. */
bool ci_step_drop(const Place *place, const char *script, const char *why);

/* What one shell runs. */
typedef struct CiSession {
    Strings prelude; /* The commands that set it up. */
    Strings scripts;
    bool pipefail;
} CiSession;

void ci_session_release(CiSession *session);

/* 'env' is literal, and holds for all sessions. 'pattern' is the job's name for `ci_job`. */
void ci_job_add(const Place *place, const char *pattern, const json_t *env, const CiSession *sessions, size_t count);

typedef enum CommandKind {
    COMMAND_WORK,
    COMMAND_STATE,   /* It changes the shell, as `cd` does. */
    COMMAND_NOISE,   /* It only prints. */
    COMMAND_INSTALL, /* It fetches the project's dependencies. */
    COMMAND_SYSTEM,  /* It needs root or a container engine. */
    COMMAND_UPLOAD,  /* It sends coverage somewhere. */
    COMMAND_DELIVERY,
} CommandKind;

/* Appends a script's commands, or the whole script as one where splitting could change its meaning. */
void script_split(const char *script, Strings *out);
CommandKind script_kind(const char *command);
/* Whether one of its commands looks like a test, a linter or a build. */
bool script_tests(const char *script);
/* The first variable that only CI would have and 'env' lacks, or NULL. The caller frees it. */
char *script_ci_variable(const char *script, const json_t *env);
/* Appends an `export` for each of the literal variables. */
void script_exports(const json_t *env, Strings *out);
/* Commands as one script for /bin/sh that ends at the first failure. The caller frees it. */
char *script_join(const Strings *commands, bool pipefail);
/* The same for whole scripts, which must not affect each other. */
char *script_sequence(const Strings *scripts);
