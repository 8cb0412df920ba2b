/* The task that a model is given. */
#pragma once

#include "stages/fixers/fixer.h"

/* The rules, the checks, the failure's excerpt, the culprit and what earlier candidates tried: valid UTF-8 of at most
 * 64 KiB, which names no tool. Blocks while the culprit is looked for. The caller frees it. */
char *prompt_build(const Attempt *attempt);

/* Appends the bytes as valid UTF-8 without colour codes; past 'limit', their start and their end. */
void prompt_append_bounded(Buffer *out, const char *data, size_t size, size_t limit);
