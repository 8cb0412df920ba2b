/* The queue of notifications, each sent at least once. Call these inside a transaction.
 *
 * A trigger writes a row of 'headlines' in the very transaction that changes an incident or opens an alert, so no crash
 * can come between the two, and no promotion waits for a receiver. Later a headline becomes a row of 'notifications'
 * for each channel that wants it. Each try to send one is stored before it is made. */
#pragma once

#include "store/db.h"

/* Starts zeroed. */
typedef struct Notification {
    int64_t id, tries;
    const char *channel, *event;
    const char *error; /* Of the last try. */
    uint64_t time, ready;
    json_t *message;
    json_t *row; /* The members point into this. */
} Notification;

DEFINE_ROW_RELEASE(notification_release, Notification)

/* Takes over the configuration's "notify", and makes every pending message due. */
void channels_configure(Db *db, const json_t *channels);
/* [{"name", "sent": when last, "error", "pending", "dropped", "type", "next_try"}]. The caller owns it. */
json_t *channels_view(Db *db, const json_t *channels);
/* When the channel's last report ended, or 0. */
uint64_t channel_reported(Db *db, const char *channel);
void channel_set_reported(Db *db, const char *channel, uint64_t usec);

/* Removes the oldest and gives them as [{"time", "event", "subject", "stage", "reason"}], which the caller owns. */
json_t *headlines_take(Db *db, int64_t limit);
/* An alert's {"kind", "subject", "text", "incident", "project"}, which the caller owns, or NULL. */
json_t *headline_alert(Db *db, int64_t alert);
/* The key of a request for approval. An incident waits anew whenever upstream moves, but the question is new only for
 * another patch or stage, or once it has been answered. The caller frees it. */
char *headline_question_key(Db *db, int64_t incident, const char *stage, const char *digest);

/* Returns its id, or 0 if the channel has seen the 'key', which may be NULL. A "test" goes first and is tried once. */
int64_t notification_queue(Db *db, const char *channel, const char *event, uint64_t time, const char *key,
                           const json_t *message);
/* If the channel's next message is due, stores a try, gives the message as it was before that, and returns 0.
 * Otherwise returns when to ask again, which may be UINT64_MAX. */
uint64_t notification_try(Db *db, const char *channel, Notification *ret_notification);
void notification_sent(Db *db, const Notification *notification);
/* 'wait_usec' is the pause that the receiver asked for, and 'hopeless' that it refused this message for good. */
void notification_failed(Db *db, const Notification *notification, const char *error, uint64_t wait_usec,
                         bool hopeless);
/* 1 once a test was sent, 0 while it is pending, and -EALREADY with the reason if it failed. */
int notification_test_outcome(Db *db, int64_t id, Error *err);
