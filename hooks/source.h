/* Where signals come from. */
#pragma once

#include "config/option.h"
#include "store/intake/signals.h"

typedef enum SignalKind {
    SIGNAL_FAILURE, /* A check failed at 'ref' and 'sha'. */
    SIGNAL_SUCCESS, /* One passed there. */
    SIGNAL_POLL,    /* Time to fetch the project's branch. */
    SIGNAL_CHECK,   /* Time to fetch it and run the check, even on a commit that passed before. */
    SIGNAL_FILES,   /* A watched checkout has come to rest at the snapshot 'sha', whose tree is 'tree'. */
    SIGNAL_EVENT,   /* A forge or Alertmanager sent 'event', which may be of the kind "ignored". */
} SignalKind;

/* Borrowed for the length of the call. Members that a kind does not use are NULL. */
typedef struct Signal {
    SignalKind kind;
    const char *project;
    const char *source; /* A webhook's name, "poll", "nightly", "files", "trigger" */
    const char *ref;    /* In full, and valid. */
    const char *sha;    /* 40 lower-case hex digits. */
    const char *tree;
    bool edited;         /* The watcher saw that the last change to those files was not darn's. */
    const char *log;     /* The end of CI's output, at most 256 KiB. May be NULL. */
    const json_t *event; /* An EVENT of hooks/event.h. */
} Signal;

/* Signals from webhooks are stored in batches, so that many share one write to the disk. */
typedef struct Delivery {
    Signal signal; /* A failure, a success or an event. */
    /* The outcome, which starts zeroed. */
    SignalReceipt receipt;
    Error failure; /* With a code, nothing of this signal was stored. -EBUSY when the queue is full. */
} Delivery;

typedef struct DeliverySink {
    /* Takes them in order, and returns once all that have no failure are stored durably. */
    void (*deliver)(void *userdata, Delivery *deliveries, size_t count);
    void *userdata;
} DeliverySink;

/* Walks the webhook sources, for the configuration loader. */
const ConfigKind *source_kind_at(size_t index);
