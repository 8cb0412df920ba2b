/* The ${{ }} expressions of GitHub Actions, which Gitea and Forgejo share. Both the readers and the runner use this.
 *
 * A job stops at its first failure, so success() and always() are true, and failure() and cancelled() are false. */
#pragma once

#include "base/json.h"

/* What the calls below return if the value depends on something that the scope lacks. That part is then empty. */
enum { EXPRESSION_UNKNOWN = 1 };
/* A member of a context is unknown if it is an object with this key. */
#define EXPRESSION_UNKNOWN_KEY "darn:unknown"

typedef struct ExpressionScope {
    const json_t *contexts;                    /* {"github", "matrix", "env", "steps" and so on} */
    char *(*hash_files)(const Strings *globs); /* May be NULL. */
} ExpressionScope;

/* Expands each string in the value, which may be NULL. One that is a single expression takes that expression's type.
 * -EINVAL for bad syntax, more than 50 levels, or a text past 1 MiB. Unless it fails, the caller owns *ret_value. */
int template_value(const ExpressionScope *scope, const json_t *value, json_t **ret_value, Error *err);
/* The same, as text. */
int template_text(const ExpressionScope *scope, const json_t *value, char **ret_text, Error *err);
/* For an `if:`, in which the braces may be left out. NULL is true, and so is what is unknown. */
int condition_test(const ExpressionScope *scope, const json_t *condition, bool *ret_holds, Error *err);

/* As Actions converts a value. The caller frees the text. */
char *value_text(const json_t *value);
bool value_truth(const json_t *value);
