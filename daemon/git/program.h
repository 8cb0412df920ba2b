/* The one place that starts the git program. It never prompts, and runs no hook, file monitor or maintenance. In a
 * person's checkout, callers keep to commands that compare no file content, so that no filter runs either. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct GitCall {
    const char *git_dir;      /* Always named, so git searches for none and accepts any owner. */
    const char *work_tree;    /* May be NULL. Git runs there. */
    const char *setting;      /* One more "key=value"; may be NULL. */
    const char *const *words; /* The command and its arguments. */
    const char *const *env;   /* As for Process; may be NULL. */
    const Buffer *input;      /* May be NULL. */
    Buffer *log;              /* Gets standard error, without the credentials of URLs. May be NULL. */
    int output_fd;            /* If not 0, a file that gets standard output. */
    bool tether;              /* What git starts must not outlive us. */
    bool transfer;            /* It may reach a remote. */
    bool foreign;             /* A commit chose that remote, so the user's protocol.*.allow applies. */
    bool asks;                /* Exit status 1 means "no" and is returned as 1. */
} GitCall;

/* Appends standard output to 'out', which may be NULL. -EPROTO, with git's reason and no credentials, if git fails;
 * -ETIMEDOUT after an hour for a transfer and after ten minutes otherwise. */
int program_run(const GitCall *call, Buffer *out, Error *err);

/* The same, for one line of output, without its line end. The caller frees *ret_line, which is NULL after a "no". */
int program_line(const GitCall *call, char **ret_line, Error *err);

/* The same, appending each piece of the output between separators. */
int program_split(const GitCall *call, char separator, Strings *out, Error *err);

/* Hides the user, password and query of every URL in the text. The caller frees the result. */
char *program_redact(const char *text);
