/* The operator's "models": {NAME: an object with the keys of Model}. Each project holds a copy, so that a job gets them
 * with it. Money is counted in micros: millionths of the prices' currency. */
#pragma once

#include "base/json.h"

/* 'input' does not include the two kinds of cached input. */
typedef struct Tokens {
    int64_t input, output, cache_read, cache_write;
} Tokens;

/* A turn is one reply of the model. */
typedef struct Spend {
    int64_t tokens, micros, turns;
} Spend;

typedef enum ModelApi { MODEL_OPENAI, MODEL_ANTHROPIC } ModelApi;
extern const char *const model_api_names[];

typedef struct Model {
    const char *name, *model;
    ModelApi api;
    const char *url;                /* What comes before /v1 for Anthropic, and before /chat/completions for OpenAI. */
    const char *key_file, *ca_file; /* Either may be NULL. */
    int64_t max_tokens, retries;
    uint64_t timeout_usec;
    Tokens price;       /* In micros for a million tokens. */
    json_t *price_json; /* The same, for the gateway; NULL if there is no price. */
    struct {
        Spend incident, day; /* With no price, 'micros' is INT64_MAX. */
    } budget;
} Model;

/* The model that a fixer's options choose: the one that their "model" names, else "default", else the only one.
 * -EINVAL, naming the nearest, if there is none. The result lives as long as 'models'. */
int model_find(json_t *models, const json_t *fixer, const json_t **ret_model, Error *err);
/* It borrows from that result. */
Model model_read(const json_t *loaded);
