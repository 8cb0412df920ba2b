/* A project's `poll` and `nightly` timers. A poll also fires at once, and so does a night that was missed. */
#pragma once

#include <systemd/sd-event.h>

#include "config/project.h"
#include "hooks/source.h"

typedef struct Schedule Schedule;

typedef struct SignalSink {
    /* Takes a SIGNAL_POLL or a SIGNAL_CHECK, and returns once the latter is stored durably. */
    int (*deliver)(void *userdata, const Signal *signal, Error *err);
    void *userdata;
} SignalSink;

/* Borrows the project. */
int schedule_start(sd_event *event, const char *state, const Project *project, SignalSink sink, Schedule **ret_schedule,
                   Error *err);
/* Takes NULL. */
void schedule_free(Schedule *schedule);
