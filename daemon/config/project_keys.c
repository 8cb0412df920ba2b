/* One project of the operator's file: its repository and its sources of signals. */
#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "config/forge.h"
#include "config/hours.h"
#include "config/loader.h"

#define SHORTEST_USEC (10 * USEC_PER_MSEC)

const Option project_options[] = {
    {.key = "remote", .type = OPTION_TEXT, .required = true, .use = OPTION_NO_VERDICT},
    {.key = "ssh_key_file", .type = OPTION_SECRET_FILE, .use = OPTION_NO_VERDICT},
    {.key = "ssh_known_hosts", .type = OPTION_PATH, .use = OPTION_NO_VERDICT},
    {.key = "git_crypt_key_file", .type = OPTION_SECRET_FILE},
    {.key = "leave_out", .type = OPTION_TEXT_LIST, .use = OPTION_TO_SANDBOXES},
    {.key = "branch", .type = OPTION_TEXT, .fallback = "main", .use = OPTION_TO_WORKER},
    {.key = "poll", .type = OPTION_DURATION, .least = SHORTEST_USEC, .use = OPTION_NO_VERDICT},
    {.key = "poll_check", .type = OPTION_BOOL, .use = OPTION_NO_VERDICT},
    {.key = "nightly", .type = OPTION_TEXT, .use = OPTION_NO_VERDICT},
    {.key = "hooks", .type = OPTION_SECTION, .use = OPTION_NO_VERDICT},
    {.key = "forge", .type = OPTION_SECTION, .use = OPTION_NO_VERDICT},
    {.key = "watch", .type = OPTION_SECTION, .use = OPTION_NO_VERDICT},
    {.key = "env", .type = OPTION_TEXT_MAP, .use = OPTION_TO_SANDBOXES},
    {.key = "network", .type = OPTION_SECTION, .use = OPTION_TO_SANDBOXES},
    {.key = "routes", .type = OPTION_SECTION, .use = OPTION_NO_VERDICT},
    {.key = "registries", .type = OPTION_SECTION, .use = OPTION_NO_VERDICT},
    {.key = "untrusted_routes", .type = OPTION_BOOL, .use = OPTION_TO_WORKER | OPTION_NO_VERDICT},
    {.key = "expose", .type = OPTION_SECTION, .use = OPTION_TO_SANDBOXES},
    {.key = "include", .type = OPTION_TEXT_LIST, .use = OPTION_TO_SHELL},
    {.key = "rootfs", .type = OPTION_TEXT, .check = rootfs_check, .use = OPTION_TO_SANDBOXES},
    {.key = "images", .type = OPTION_TEXT_LIST, .use = OPTION_TO_SANDBOXES},
    {.key = "offline", .type = OPTION_BOOL, .use = OPTION_TO_SANDBOXES},
    {.key = "limits", .type = OPTION_SECTION, .use = OPTION_TO_SANDBOXES},
    {.key = "runtime", .type = OPTION_SECTION, .use = OPTION_TO_SANDBOXES},
    {.key = "timeout", .type = OPTION_DURATION, .fallback = "10m", .least = SHORTEST_USEC, .use = OPTION_TO_SANDBOXES},
    {.key = "protect", .type = OPTION_TEXT_LIST, .use = OPTION_TO_WORKER},
    {.key = "allow", .type = OPTION_TEXT_LIST, .use = OPTION_TO_WORKER},
    {.key = "generated", .type = OPTION_TEXT_LIST, .use = OPTION_TO_WORKER},
    {.key = "active", .type = OPTION_TEXT, .check = hours_check, .use = OPTION_NO_VERDICT},
    {.key = "daily", .type = OPTION_SECTION, .use = OPTION_NO_VERDICT},
    {.key = "stale", .type = OPTION_SECTION, .use = OPTION_NO_VERDICT},
    {.key = "pipelines", .type = OPTION_SECTION, .use = OPTION_NO_VERDICT},
    {.key = "stages", .type = OPTION_SECTION, .use = OPTION_NO_VERDICT},
    {0},
};

static const Option watch_options[] = {
    {.key = "path", .type = OPTION_PATH, .required = true},
    {.key = "idle", .type = OPTION_DURATION, .fallback = "2m", .least = SHORTEST_USEC},
    {0},
};

static const Option stale_options[] = {
    {.key = "commits", .type = OPTION_INTEGER, .fallback = "0"},
    {.key = "age", .type = OPTION_DURATION, .fallback = "24h", .least = USEC_PER_SEC},
    {.key = "overlap", .type = OPTION_BOOL, .fallback = "true"},
    {.key = "environment", .type = OPTION_BOOL, .fallback = "true"},
    {0},
};

static const Option daily_options[] = {
    {.key = "incidents", .type = OPTION_INTEGER, .least = 1},
    {.key = "promotions", .type = OPTION_INTEGER, .least = 1},
    {0},
};

static const Vocabulary source_kinds = {"hook source", NULL};

/* As git has it, a colon before any slash makes an address, and all else is a path. */
static int remote_load(const Loader *loader, const Member *member, json_t *project) {
    const char *remote = json_get_label(project, "remote");
    json_t *path = NULL;

    if (remote[strcspn(remote, ":/")] == ':')
        return remote[0] == '-' || strpbrk(remote, "\r\n")
                   ? loader_fail(loader, member->line, "remote: an address is one line, and starts with no dash")
                   : 0;
    int r = loader_value(loader, member, &(Option){.type = OPTION_PATH}, &path);
    if (r >= 0)
        json_object_set_new(project, "remote", path);
    return r;
}

static int branch_load(const Loader *loader, const Member *member, json_t *project) {
    SCOPED(memory_release) char *ref = NULL;

    if (!member) {
        ref = xformat(REF_BRANCH_PREFIX "%s", json_get_label(project, "branch"));
    } else if (ref_parse(json_get_label(project, "branch"), &ref, loader->err) < 0) {
        return loader_blame(loader, member);
    } else if (!text_after(ref, REF_BRANCH_PREFIX)) {
        return loader_fail(loader, member->line, "branch: '%s' is not a branch", ref);
    }
    json_set_text(project, "branch", text_after(ref, REF_BRANCH_PREFIX));
    json_set_text(project, "ref", ref);
    return 0;
}

static int nightly_load(const Loader *loader, const Member *member, json_t *project) {
    unsigned minutes = 0;

    if (time_of_day_parse(json_get_label(project, "nightly"), &minutes, loader->err) < 0)
        return loader_blame(loader, member);
    json_object_set_new(project, "nightly", json_sprintf("%02u:%02u", minutes / 60, minutes % 60));
    return 0;
}

static int hooks_load(const Loader *loader, const Member *member, json_t *hooks) {
    int r = loader_expect_map(loader, member, "'hooks'");
    if (r < 0)
        return r;
    FOR_EACH_MEMBER (pair, member->value) {
        const ConfigKind *kind = NULL;
        r = loader_find_kind(loader, pair->line, &source_kinds, pair->key, loader->kinds.source, &kind);
        if (r < 0)
            return r;

        SCOPED(json_release) json_t *hook = json_object();
        SCOPED(memory_release) char *what = xformat("the hook '%s'", kind->name);
        r = loader_section(loader, pair, &(Section){.what = what, .options = {kind->options}}, hook);
        if (r < 0)
            return r;
        json_object_set(hooks, kind->name, hook);
    }
    return 0;
}

static int signals_load(const Loader *loader, const Node *map, json_t *project) {
    const Member *hooks = node_find(map, "hooks"), *watch = node_find(map, "watch");
    const Member *nightly = node_find(map, "nightly"), *poll_check = node_find(map, "poll_check");

    if (json_get_bool(project, "poll_check") && poll_check && !node_find(map, "poll"))
        return loader_fail(loader, poll_check->line, "poll_check: has no effect without 'poll'");
    /* Where CI reports, checking each new commit as well would only repeat its work. */
    if (!poll_check)
        json_object_set_new(project, "poll_check", json_boolean(!hooks || hooks->value->count == 0));

    int r = hooks ? hooks_load(loader, hooks, json_object_get(project, "hooks")) : 0;
    if (r >= 0 && watch)
        r = loader_part(loader, map, "watch", watch_options, project);
    return r >= 0 && nightly ? nightly_load(loader, nightly, project) : r;
}

int project_load(const Loader *loader, const Member *member, json_t *project) {
    SCOPED(memory_release) char *what = xformat("the project '%s'", member->key);
    const Node *map = member->value;
    const Section section = {
        .what = what,
        .options = {project_options, recipe_options},
    };

    json_object_update_new(project, json_pack("{s:s, s:{}, s:{}, s:[], s:[], s:[]}", "name", member->key, "hooks",
                                              "env", "protect", "allow", "generated"));
    int r = loader_expect_name(loader, member, "project");
    if (r >= 0)
        r = loader_section(loader, member, &section, project);
    if (r >= 0)
        r = remote_load(loader, node_find(map, "remote"), project);
    if (r >= 0)
        r = branch_load(loader, node_find(map, "branch"), project);
    if (r >= 0)
        r = signals_load(loader, map, project);
    if (r >= 0)
        r = forge_load(loader, map, project);
    if (r >= 0)
        r = sandbox_keys_load(loader, map, project);
    if (r >= 0)
        r = loader_part(loader, map, "stale", stale_options, project);
    if (r >= 0)
        r = loader_part(loader, map, "daily", daily_options, project);
    if (r >= 0)
        r = recipe_load(loader, map, project);
    if (r >= 0)
        r = models_check_fixers(loader, map, project);
    return r < 0 ? r : pipelines_load(loader, map, project);
}
