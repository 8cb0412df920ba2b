/* The tool create. A project or an incident comes by way of darnd's export, as for `darn shell`. */
#include "base/text.h"
#include "cli/job.h"
#include "cli/mcp/tool.h"
#include "cli/sandbox/policy_options.h"
#include "cli/sandbox/sandbox.h"

enum { NOTE_LIMIT = 4096 };

typedef struct Creation {
    ToolCall *call;
    json_t *spec;  /* The job's. */
    json_t *extra; /* For the result. */
} Creation;

static void note_add(Creation *creation, const char *text) {
    SCOPED(json_release) json_t *note = json_text(text);
    json_array_append_new(json_object_get(creation->extra, "notes"), clip_document(note, NOTE_LIMIT));
}

static void on_event(void *userdata, const json_t *event) {
    Creation *creation = userdata;
    const char *text = json_get_label(event, "text");

    tool_progress(creation->call, text, strlen(text));
    if (text_equal(json_get_text(event, "event"), "note"))
        note_add(creation, text);
}

static int creation_run(Creation *creation, Error *err) {
    SCOPED(json_release) json_t *result = NULL;
    JobWatcher watcher = {.on_event = on_event, .userdata = creation};

    int r = cancel_check(err);
    if (r >= 0)
        r = job_run("sandbox-create", creation->call->invocation->state, creation->spec, &watcher, &result, err);
    const json_t *usage = json_object_get(result, "preparation");
    spending_add(&creation->call->spent, usage);
    creation->call->spent.network_bytes += json_get_int(usage, "network_bytes");
    return r;
}

static int folder_copy(Creation *creation, const char *folder, Error *err) {
    const json_t *profile = creation->call->profile;

    int r = profile_folder_check(profile, folder, err);
    if (r < 0 || (r = option_directory(folder, creation->spec, err)) < 0)
        return r;
    json_object_set(creation->spec, "within", json_object_get(profile, "folders"));
    return creation_run(creation, err);
}

static int export_prepare(Creation *creation, Error *err) {
    const ToolCall *call = creation->call;
    json_t *spec = creation->spec, *incident = json_object_get(call->arguments, "incident");
    SCOPED(json_release) json_t *export = NULL, *nothing = NULL;

    int r = incident
                ? tool_ask(call, "export", json_pack("{s:O}", "id", incident), &export, err)
                : tool_ask(call, "export-project",
                           json_pack("{s:O}", "project", json_object_get(call->arguments, "project")), &export, err);
    if (r < 0)
        return r;
    const json_t *project = json_object_get(export, "project");
    const char *checkout = json_get_text(export, "checkout");
    if (checkout && profile_folder_check(call->profile, checkout, IGNORE_ERROR("a note says it")) < 0) {
        note_add(creation, "going on without the checkout's ignored files: the profile lacks its folder");
        json_object_del(export, "checkout");
    }
    if (!json_get_bool(export, "trusted") && json_array_size(json_object_get(call->profile, "routes")) > 0)
        note_add(creation, "it gets no credential routes: its code is on no branch of the remote");
    json_object_update(spec, export);
    json_object_set_new(spec, "env", shell_environment(export));
    json_object_set_new(json_object_get(spec, "labels"), "origin",
                        json_pack("{s:s, s:s, s:O*}", "project", json_get_label(project, "name"), "commit",
                                  json_get_label(export, "commit"), "incident", incident));
    json_object_set_new(json_object_get(spec, "labels"), "trusted", json_boolean(json_get_bool(export, "trusted")));
    json_object_set(creation->extra, "checks", json_object_get(project, "checks"));
    json_object_set(creation->extra, "failed_check", json_object_get(export, "failed_check"));

    r = creation_run(creation, err);
    (void) tool_ask(call, "unexport", json_pack("{s:s}", "export", json_get_label(export, "export")), &nothing,
                    IGNORE_ERROR("darnd drops old exports"));
    return r;
}

int tool_create(ToolCall *call, Error *err) {
    const char *name = json_get_label(call->arguments, "name"), *folder = json_get_text(call->arguments, "folder");
    SCOPED(json_release) json_t *spec = json_object(), *extra = json_pack("{s:[]}", "notes");
    SCOPED(reservation_release) Reservation room = {0};
    Creation creation = {call, spec, extra};
    SandboxName full;

    if (!!folder + !!json_object_get(call->arguments, "project") + !!json_object_get(call->arguments, "incident") != 1)
        return error_set(err, -EINVAL, "give exactly one of 'folder', 'project' and 'incident'");
    int r = profile_full_name(call->profile, name, &full, err);
    if (r >= 0)
        r = profile_policy(call->profile, call->arguments, NULL, spec, err);
    if (r < 0 || (r = account_reserve_one(call, full.text, &room, err)) < 0)
        return r;
    json_set_text(spec, "name", full.text);
    json_object_set(spec, "allow", json_object_get(spec, "network"));
    json_object_set_new(spec, "labels", json_pack("{s:O*}", "profile", json_object_get(call->profile, "name")));

    r = folder ? folder_copy(&creation, folder, err) : export_prepare(&creation, err);
    if (r < 0 || (r = tool_describe(call, full.text, err)) < 0)
        return r;
    call->spent.sandboxes++;
    call->attach = name;
    return json_object_update(call->result, extra);
}
