/* Notifications, each sent at least once.
 *
 * A trigger writes a row of 'headlines' in the very transaction that changes an incident or opens an alert, so no crash
 * can come between the two, and no promotion waits for a receiver. Later a headline becomes a row of 'notifications'
 * for each channel that wants it. A job sends one of those at a time per channel, and the try is stored before it. */
#pragma once

#include "incident/core/engine.h"

int notify_start(Engine *engine, Error *err);
/* What was being sent is sent again after the next start. */
void notify_stop(Engine *engine);
/* Sends what is due. Outside any transaction. */
void notify_advance(Engine *engine);

/* The rest are for inside a transaction. */

/* Queues a test, which goes first and is tried once, and returns its id. Wake the engine afterwards. */
int64_t notify_test(Db *db, const char *channel);
/* [{"name", "type", "pending", "dropped", "sent": when last, "error", "next_try"}]. The caller owns it. */
json_t *notify_channels(Engine *engine);

/* For notify.c: queues the messages of the headlines and of reports that are due. Returns when the next report is, or
 * UINT64_MAX. */
uint64_t notify_collect(Engine *engine);
