/* Where signals come from. */
#pragma once

#include <systemd/sd-event.h>

#include "config/option.h"
#include "config/project.h"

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

typedef struct SignalReceipt {
    const char *result; /* "stored", "duplicate" or "ignored" */
    const char *reason; /* Why it was ignored; else "". */
    int64_t incident;   /* 0 for none. */
} SignalReceipt;

typedef struct SignalSink {
    /* Returns once the signal is stored durably. -EBUSY when the queue is full. */
    int (*deliver)(void *userdata, const Signal *signal, SignalReceipt *ret_receipt, Error *err);
    void *userdata;
} SignalSink;

/* Makes a full ref of a branch name or a full ref, by git's rules and at most 255 bytes. The caller frees it. */
int signal_ref_parse(const char *text, char **ret_ref, Error *err);

/* Walks the webhook sources, for the configuration loader. */
const ConfigKind *source_kind_at(size_t index);

/* A project's `poll` and `nightly` timers. A poll also fires at once, and so does a night that was missed. The
 * project must outlive the schedule. */
typedef struct Schedule Schedule;
int schedule_start(sd_event *event, const char *state, const Project *project, SignalSink sink, Schedule **ret_schedule,
                   Error *err);
void schedule_free(Schedule *schedule);
