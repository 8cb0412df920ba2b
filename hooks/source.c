#include "hooks/source.h"

#include "base/text.h"
#include "hooks/webhook.h"

static const HookSource *const sources[] = {
    &hook_generic, &hook_github, &hook_gitlab, &hook_gitea, &hook_forgejo, &hook_alertmanager,
};

const Option hook_options[] = {
    {.key = "secret_file", .type = OPTION_SECRET_FILE, .required = true},
    {0},
};

const ConfigKind *source_kind_at(size_t index) {
    return index < COUNT_OF(sources) ? &sources[index]->kind : NULL;
}

const HookSource *hook_source_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (text_equal(sources[i]->kind.name, name))
            return sources[i];
    return NULL;
}

void hook_event_release(HookEvent *event) {
    free(event->ref);
    free(event->sha);
    free(event->log);
    json_decref(event->event);
    *event = (HookEvent){0};
}
