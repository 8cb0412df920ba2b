/* The inside of a Schedule, which poll.c and timer.c share. */
#pragma once

#include "hooks/source.h"

struct Schedule {
    const Project *project;
    SignalSink sink;
    sd_event_source *poll, *nightly;
    char *stamp_path;
    int64_t last_night; /* The local day, counted from 1970, of the last nightly check. */
    unsigned nightly_minutes;
};

/* Signals the project's branch, and logs a failure. */
int schedule_deliver(const Schedule *schedule, SignalKind kind, const char *source);

int poll_start(sd_event *event, Schedule *schedule, Error *err);
int nightly_start(sd_event *event, const char *state, Schedule *schedule, Error *err);
