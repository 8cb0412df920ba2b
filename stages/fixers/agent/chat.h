/* One conversation with a model: its history, and calls that keep to the budget and try again. */
#pragma once

#include "stages/fixers/agent/dialect.h"
#include "stages/fixers/agent/transcript.h"

/* Starts as {.transcript.fd = -1}. */
typedef struct Chat {
    const Model *model;
    const RepairHistory *history;
    const ModelDialect *dialect;
    const char *cap_key;
    Buffer key;
    json_t *messages, *tools;
    Transcript transcript;
    Spend spent;
} Chat;

/* Borrows the model and the history, and takes the reference to 'tools'. Release the chat also after a failure. */
int chat_open(Chat *chat, const Model *model, const RepairHistory *history, json_t *tools, Error *err);
void chat_release(Chat *chat);

void chat_tell(Chat *chat, const char *text);
/* Answers every call of the last reply, with [{"id", "text", "failed"}]. */
void chat_answer(Chat *chat, const json_t *results);

/* Blocks for the next reply, which holds no copy of the key; nor does an error. Fails as budget_reserve() does, with
 * -EBADMSG for a malformed reply, and with -EINTR. Release the reply also after a failure. */
int chat_ask(Chat *chat, Completion *ret_reply, Error *err);
