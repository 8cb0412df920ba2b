/* What reaches darnd over HTTP. */
#include "base/ref.h"
#include "base/text.h"
#include "fuzz.h"
#include "hooks/reduce.h"

static const char *header_same(void *value, const char *name) {
    (void) name;
    return value;
}

static void event_check(const json_t *event) {
    SCOPED(memory_release) char *text = json_dumps(event, 0), *ref = NULL;

    assert(text);
    assert(json_get_text(event, path_is(event, "kind", "ignored") ? "reason" : "key"));
    assert(!json_object_get(event, "sha") || strspn(path_text(event, "sha"), "0123456789abcdef") == 40);
    if (json_object_get(event, "ref"))
        assert(path_is(event, "origin", "branch") && ref_parse(path_text(event, "ref"), &ref, &(Error){0}) == 0);
}

/* The first line is the event's name, and the rest is the body. */
static void source_run(const char *name, const Buffer *input) {
    size_t length = strcspn(input->data, "\n"), skip = length + (length < input->size);
    SCOPED(memory_release) char *event_name = xstrndup(input->data, length);
    const Buffer body = {.data = input->data + skip, .size = input->size - skip};
    SCOPED(hook_event_release) HookEvent event = {0};

    if (hook_source_find(name)->parse(&(HookRequest){&body, header_same, event_name}, &event, &(Error){0}) >= 0 &&
        event.event)
        event_check(event.event);
}

static const Shape shape[] = {WANT_IN("*", WANT("*")), {0}};

/* Whatever jansson takes, the scanner must too, its limits aside. */
static void json_run(const char *name, const Buffer *input) {
    SCOPED(json_release) json_t *ours = NULL, *theirs = NULL;
    Error err = {0};

    (void) name;
    int r = scan_object(input->data, input->size, shape, &ours, &err);
    if (strlen(input->data) == input->size && json_parse(input->data, input->size, &theirs, &(Error){0}) >= 0 &&
        json_is_object(theirs))
        assert(r == 0 || strstr(err.message, "levels"));
}

static void form_run(const char *name, const Buffer *input) {
    SCOPED(buffer_release) Buffer value = {0};

    (void) name;
    if (form_field(input, "payload", &value, &(Error){0}) >= 0)
        assert(value.size < input->size && value.data[value.size] == '\0');
}

static const char *header_line(void *userdata, const char *name) {
    const Strings *lines = userdata;
    size_t index = text_equal(name, "webhook-timestamp") ? 1 : text_equal(name, "Content-Type") ? 2 : 0;

    return index < lines->count ? lines->items[index] : NULL;
}

/* The lines are the proof, the time and the content type. Without the secret, none may pass. */
static void signature_run(const char *name, const Buffer *input) {
    SCOPED(buffer_release) Buffer secret = {0};
    SCOPED(strings_release) Strings lines = {0};

    (void) name;
    buffer_puts(&secret, input->size % 2 ? "whsec_c2VjcmV0IG9mIHRoZSBmdXp6ZXI=" : "unguessable\n");
    strings_split(&lines, input->data, strlen(input->data), '\n');
    for (size_t i = 0; source_kind_at(i); i++) {
        const HookSource *source = hook_source_find(source_kind_at(i)->name);
        int r = source->authenticate(&(HookRequest){input, header_line, &lines}, &secret, &(Error){0});
        assert(r == -EACCES || strstr(input->data, secret.data));
    }
}

static void command_run(const char *name, const Buffer *input) {
    SCOPED(json_release) json_t *command = event_command(input->data);

    (void) name;
    assert(strlen(path_text(command, "argument")) <= EVENT_TEXT_LIMIT);
}

const FuzzTarget webhook_targets[] = {
    {"generic", source_run},
    {"github", source_run},
    {"gitlab", source_run},
    {"gitea", source_run},
    {"forgejo", source_run},
    {"alertmanager", source_run},
    {"json", json_run},
    {"form", form_run},
    {"signature", signature_run},
    {"command", command_run},
    {0},
};
