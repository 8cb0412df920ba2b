/* The operator's "models", as loaded. Each project holds a copy, so that a job gets them with it.
 *   {NAME: {"name", "api": "openai" | "anthropic", "model", "key_file"?, "ca_file"?,
 *           "max_tokens", "timeout": usec, "retries",
 *           "url" (no final slash; for "anthropic" what comes before /v1, for "openai" before /chat/completions),
 *           "price"?: {"input", "output", "cache_read", "cache_write"}, in micros for a million tokens,
 *           "budget": {"incident": LIMITS, "day": LIMITS}}}
 * LIMITS is {"tokens", "turns", "micros"? (only with a price)}. A micro is a millionth of the prices' currency. */
#pragma once

#include "base/json.h"

/* The model that a fixer's options choose: the one that their "model" names, else "default", else the only one.
 * -EINVAL, naming the nearest, if there is none. The result lives as long as 'models'. */
int model_find(json_t *models, const json_t *fixer, const json_t **ret_model, Error *err);

/* Appends the model's key, which is one line of ASCII, or nothing if it has no "key_file". Use secret_release(). */
int model_key_read(const json_t *model, Buffer *out, Error *err);
