/* What the readers of CI files share. */
#pragma once

#include "stages/ci/ci.h"
#include "stages/ci/expression.h"

typedef struct CiReader {
    const CiSource *source;
    json_t *jobs;  /* So far. */
    json_t *files; /* Those that were parsed, by path. */
    json_t *lines; /* Of their mappings, by address. */
    Strings paths; /* See reader_paths(). */
    size_t effort; /* Steps and entries so far, which bounds files that fan out. */
} CiReader;

void reader_release(CiReader *reader);
/* Counts one piece of work, and fails once there is too much of it. */
int reader_spend(CiReader *reader, Error *err);

/* A file's YAML, which the reader owns. A document before it is under the key "darn:header", and a tagged list is
 * {TAG: list}. With 'typed', plain numbers are numbers. -ENOENT if it is missing; any other error starts with
 * "FILE:LINE: ". */
int reader_file(CiReader *reader, const char *path, bool typed, const json_t **ret_value, Error *err);
/* Of a mapping in such a file, or 0. */
int64_t reader_line(const CiReader *reader, const json_t *mapping);
/* All of the commit's files. */
const Strings *reader_paths(CiReader *reader);
/* Appends a file's text. False if it is missing, no regular file, or larger than 1 MiB. */
bool reader_text(const CiReader *reader, const char *path, Buffer *out);

/* Adds a job, which is a check until it is said to be something else. The reader owns it. */
json_t *job_add(CiReader *reader, const char *file, int64_t line, const char *workflow, const char *id,
                const char *name);
/* Gives it another role. */
PRINTF_LIKE(3, 4) void job_set_aside(json_t *job, CiJobRole role, const char *format, ...);
/* Makes it unsupported for an error, whose message may start with "FILE:LINE: ". */
void job_refuse(json_t *job, const char *message);
void job_make_optional(json_t *job, const char *reason);
/* Adds "FILE:LINE: text" to its "notes" or "doubts". */
PRINTF_LIKE(4, 5) void job_remark(json_t *job, const char *list, const json_t *step, const char *format, ...);

/* What a step is to a job. A program's step has it as "kind" while it is being read, beside "text": its commands with
 * what is known filled in, and "partly": something is not known. */
typedef enum StepKind {
    STEP_CHECKS,
    STEP_NEUTRAL,  /* It prints, or changes the shell. */
    STEP_PREPARES, /* It installs. Its failure is no verdict on the commit. */
    STEP_ASIDE,    /* It sends a report somewhere, or tunes the kernel. */
    STEP_DELIVERS,
    STEP_NEEDS_ENGINE, /* It runs containers. */
} StepKind;

/* Judges by the words in config/ci/commands.yml. 'name' may be NULL. */
StepKind script_kind(const char *script, const char *name);

/* Completes a check from its program: divides the steps, and sets its cost, texts and key. It takes 'program'. */
void job_finish(CiReader *reader, json_t *job, json_t *program);
/* A step that runs the whole of another job first, for its artifacts. */
json_t *job_as_step(const json_t *producer);

/* A step that provides a tool of config/ci/tools.yml. With an empty 'version' it is taken from 'file', or with an empty
 * one of those from the tool's usual files. NULL if none gives one, and the tool has no default. */
int tool_step(CiReader *reader, const char *tool, const char *version, const char *file, json_t **ret_step, Error *err);

/* For a key that takes a list or one string. Anything else gives an empty list. The caller owns it. */
json_t *list_of(json_t *value);
/* "debian" is "debian:latest". The caller owns it. */
json_t *image_with_tag(const char *image);

/* Each adds the jobs of one file. */
void workflow_read(CiReader *reader, const char *path);
void gitlab_read(CiReader *reader, const char *path);
