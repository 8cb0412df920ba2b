/* Group commit. Verified webhooks wait here, without their bodies, until the listener has read what there is to read.
 * Then they are stored together, and only then answered. Each holds a connection, which bounds their number. */
#pragma once

#include "hooks/webhook.h"
#include "web/reply.h"

typedef struct BatchEntry BatchEntry;

/* Starts zeroed, but for its sink. */
typedef struct Batch {
    DeliverySink sink;
    BatchEntry *entries;
    size_t count;
} Batch;

/* Takes the event's members. 'source' is a literal. */
void batch_add(Batch *batch, const char *project, const char *source, HookEvent *event, Responder responder);
/* Blocks for one write to the disk, and leaves the batch empty. */
void batch_commit(Batch *batch);
