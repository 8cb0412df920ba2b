/* Sources that send their signals over HTTP. A new one is one file, and one row in source.c. */
#pragma once

#include "hooks/source.h"

#define SIGNAL_LOG_LIMIT ((size_t) 256 * 1024)
/* The most that GitHub and GitLab send. */
#define HOOK_BODY_LIMIT ((size_t) 25 << 20)

/* A whole request, borrowed. Nothing in it is trusted before 'authenticate' has passed. */
typedef struct HookRequest {
    const Buffer *body;
    /* A header's value, whatever the case of its name; NULL if it is absent. */
    const char *(*header)(void *userdata, const char *name);
    void *userdata;
} HookRequest;

/* What a request says, in the terms of a Signal. Starts zeroed and owns its members. */
typedef struct HookEvent {
    SignalKind kind;
    char *ref, *sha, *log;
    json_t *event; /* With SIGNAL_EVENT, and then the strings are NULL. */
} HookEvent;

void hook_event_release(HookEvent *event);

typedef struct HookSource {
    ConfigKind kind; /* Its options include "secret_file". */
    size_t body_limit;
    /* Their errors go to the sender, as 401 and as 400. */
    int (*authenticate)(const HookRequest *request, const Buffer *secret, Error *err);
    int (*parse)(const HookRequest *request, HookEvent *ret_event, Error *err);
} HookSource;

extern const HookSource hook_generic, hook_github, hook_gitlab, hook_gitea, hook_forgejo, hook_alertmanager;
/* Just "secret_file". */
extern const Option hook_options[];

/* NULL if there is none of that name. */
const HookSource *hook_source_find(const char *name);
