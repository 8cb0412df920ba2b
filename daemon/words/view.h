/* The documents that several commands, comments and reports show, as structs whose members are named as the keys. Each
 * reader takes NULL too, and its result borrows from the document. Absent text reads as "" unless it says "or NULL". */
#pragma once

#include "base/fields.h"
#include "base/json.h"

/* Yields a struct in which these fields are read from the document, and any other member is zero. */
#define VIEW_READ(Type, document, ...)                                                                                 \
    ({                                                                                                                 \
        static const Field fields_[] = {__VA_ARGS__, {0}};                                                             \
        Type view_ = {0};                                                                                              \
        fields_read(fields_, document, &view_);                                                                        \
        view_;                                                                                                         \
    })

/* An incident as the API gives it, or the part of one that a report or a comment has. */
typedef struct IncidentView {
    int64_t id, parent, group;
    const char *project, *ref, *sha, *merged, *source, *created;
    const char *state, *stage, *reason;
    const char *next; /* What an approval would do, if one is wanted. */
    const char *fixer, *digest;
    const char *url; /* Or NULL. */
    const json_t *files, *flags, *staleness, *candidates, *jobs, *pushes;
    const json_t *pull, *issue, *comment, *worker, *usage, *cost, *alerts, *advice;
} IncidentView;

/* What is known of a failure. An incident and a repair's result both have these keys. */
typedef struct FailureView {
    const char *failed_check, *fingerprint;
    const char *excerpt; /* Or NULL. */
    bool drift;
    const json_t *failed_tests, *known_failures, *drifted, *culprit, *time;
} FailureView;

/* It has 'files' if it was found, and else a 'reason'. An uncommitted change has no 'commit'. */
typedef struct CulpritView {
    const char *commit, *subject, *author, *last_green, *diff, *reason, *note;
    const json_t *files;
} CulpritView;

/* Of a race, or of `darn try`, where it has a 'command' in place of a 'fixer'. */
typedef struct CandidateView {
    const char *fixer, *command, *verdict, *reason, *promotion, *log;
    const char *refused; /* Why the guard refuses its patch, or NULL. */
    const char *patch, *digest, *base, *commit;
    int64_t added, removed, duration_msec;
    const json_t *files, *dropped, *flags, *flag_reasons, *details, *chain, *usage;
} CandidateView;

typedef struct StalenessView {
    bool measured, stale;
    int64_t commits_behind;
    const json_t *overlap;
} StalenessView;

/* A commit that darn pushed. 'earlier' marks those of the incident that made this one's commit. */
typedef struct PushView {
    const char *kind, *sha, *branch, *ci, *detail;
    bool undone, earlier;
    struct {
        int64_t number;
        const char *url;
    } pull;
} PushView;

typedef struct UsageView {
    double cpu_seconds;
    uint64_t peak_memory, disk_bytes, network_bytes;
} UsageView;

IncidentView incident_view_read(const json_t *document);
FailureView failure_view_read(const json_t *document);
CulpritView culprit_view_read(const json_t *document);
CandidateView candidate_view_read(const json_t *document);
StalenessView staleness_view_read(const json_t *document);
PushView push_view_read(const json_t *document);
UsageView usage_view_read(const json_t *document);

/* How many of the candidates have that verdict. */
size_t verdict_count(const json_t *candidates, const char *verdict);
