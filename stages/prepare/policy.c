#include "stages/prepare/policy.h"

#include <stdatomic.h>

#include "base/text.h"
#include "sandbox/terms.h"
#include "stages/common/job_events.h"
#include "stages/prepare/images.h"
#include "stages/prepare/job/tools.h"
#include "stages/prepare/network.h"
#include "stages/prepare/origin.h"

#define CCACHE_FOLDER "/usr/lib/ccache"

static void key_copy(json_t *to, const char *to_key, const json_t *from, const char *from_key) {
    json_t *value = json_object_get(from, from_key);
    if (value && !json_is_null(value))
        json_object_set(to, to_key, value);
}

static int named_expose(const Project *project, const char *root, const char *state, Toolchains *ret, Error *err) {
    *ret = (Toolchains){.project = root, .state = state};
    FOR_EACH_ITEM (path, project->expose) {
        int r = toolchains_expose(ret, json_string_value(path) ?: "", err);
        if (r < 0)
            return r;
    }
    return 0;
}

static void path_keep(json_t *paths, const json_t *owner, const char *key) {
    if (json_get_text(owner, key))
        json_array_append(paths, json_object_get(owner, key));
}

json_t *policy_secret_files(const Project *project) {
    json_t *paths = json_array();

    FOR_EACH_PAIR (name, hook, project->hooks)
        path_keep(paths, hook, "secret_file");
    FOR_EACH_ITEM (route, project->routes)
        path_keep(paths, route, "secret_file");
    FOR_EACH_ITEM (registry, project->registries)
        path_keep(paths, registry, "secret_file");
    FOR_EACH_PAIR (name, model, project->models)
        path_keep(paths, model, "key_file");
    path_keep(paths, json_object_get(project->json, "forge"), "token_file");
    path_keep(paths, json_object_get(project->json, "forge"), "app_key_file");
    path_keep(paths, project->json, "ssh_key_file");
    path_keep(paths, project->json, "git_crypt_key_file");
    return paths;
}

/* The service knows darnd's secrets, but not those of a project that no darnd on this host has. */
static void secrets_hide(json_t *policy, const WorkspaceSpec *spec) {
    SCOPED(json_release) json_t *named = json_pack("{s:o}", "secret_files", policy_secret_files(spec->project));
    SCOPED(strings_release) Strings paths = {0};

    if (spec->handover)
        json_array_extend(json_object_get(named, "secret_files"), (json_t *) spec->handover->secret_files);
    terms_secrets(named, &paths);
    strings_sort(&paths);
    if (paths.count > 0)
        json_object_set_new(policy, "secret_files", json_from_strings(&paths));
}

/* The services as darn-sandboxd takes them, or NULL if there are none. */
static json_t *services_policy(const Project *project, const char *prefix) {
    const json_t *configured = project->services;
    json_t *services = json_array_size(configured) > 0 ? json_deep_copy(configured) : NULL;

    FOR_EACH_ITEM (service, services) {
        json_object_del(service, "inputs");
        if (*prefix)
            json_object_set_new(service, "directory", json_bytes(prefix, strlen(prefix)));
    }
    return services;
}

/* ccache's direct mode would miss a new header that hides another, so it goes by the preprocessor's output. */
static void ccache_enable(json_t *env) {
    const char *path = json_get_text(env, "PATH");

    if (!path || strstr(path, CCACHE_FOLDER) || access(CCACHE_FOLDER, X_OK) < 0)
        return;
    json_object_update_new(env, json_pack("{s:s+, s:s, s:s}", "PATH", CCACHE_FOLDER ":", path, "CCACHE_NODIRECT", "1",
                                          "CCACHE_MAXSIZE", "3G"));
}

int policy_build(const WorkspaceSpec *spec, const char *root, const char *prefix, bool untrusted, Policy *ret_policy,
                 Error *err) {
    const Project *project = spec->project;
    Toolchains *toolchains = &ret_policy->toolchains;
    SCOPED(json_release) json_t *env = json_object();
    SCOPED(toolchains_release) Toolchains found = {0};
    json_t *json = ret_policy->json = json_object();

    int r = named_expose(project, root, spec->state, toolchains, err);
    if (r >= 0)
        r = named_expose(project, root, spec->state, &found, err);
    if (r < 0)
        return r;
    if (!project->rootfs) {
        toolchains_find(&found, network_lends_caches(project));
        json_object_update(env, found.env);
        ccache_enable(env);
        if (!untrusted) {
            Toolchains named = *toolchains;
            *toolchains = found;
            found = named;
        }
    }
    secrets_hide(json, spec);
    (void) json_object_update(env, project->env);
    (void) json_object_update(json, project->limits);
    json_object_set(json, "env", env);
    (void) json_object_set_new(json, "services", services_policy(project, prefix));
    key_copy(json, "network", project->json, "network");
    key_copy(json, "rootfs", project->json, "rootfs");
    key_copy(json, "runtime", json_object_get(project->json, "runtime"), untrusted ? "untrusted" : "trusted");
    if (project->uses_jobs)
        tools_lend(ret_policy);
    r = images_provide(spec, ret_policy, err);
    return r < 0 ? r : network_policy_extend(project, ret_policy, err);
}

void policy_release(Policy *policy) {
    json_release(&policy->json);
    toolchains_release(&policy->toolchains);
}

int policy_check_service(const Policy *policy, SandboxClient *client, bool *ret_has_root, Error *err) {
    static atomic_bool noted;
    SCOPED(json_release) json_t *info = NULL;
    const char *runtime = json_get_text(policy->json, "runtime");

    int r = sandbox_info(client, &info, err);
    if (r < 0)
        return r;
    if (runtime && !json_has_string(json_object_get(info, "runtimes"), runtime))
        return error_set(err, -ENOENT, "this work must run under %s, which the sandbox service does not have", runtime);
    *ret_has_root = !json_get_bool(info, "rootless");
    if (atomic_exchange(&noted, true))
        return 0;
    if (text_equal(json_get_text(info, "backend"), "copy"))
        job_note("Sandboxes are copies on this host, not snapshots, so forks are slower.");
    FOR_EACH_ITEM (limit, json_object_get(info, "unenforced"))
        job_note("Not enforced on this host: %s (%s)", json_get_label(limit, "limit"), json_get_label(limit, "why"));
    return 0;
}

void policy_options_apply(const json_t *spec, Project **project) {
    static const char *const limit_keys[] = {"memory", "disk", "pids", "cpus", "output"};
    const char *runtime = json_get_text(spec, "runtime");
    json_t *changes = json_object(), *limits = json_object();

    (void) json_object_update(limits, (*project)->limits);
    for (size_t i = 0; i < COUNT_OF(limit_keys); i++)
        key_copy(limits, limit_keys[i], spec, limit_keys[i]);
    json_object_set_new(changes, "limits", limits);
    key_copy(changes, "network", spec, "allow");
    key_copy(changes, "services", spec, "services");
    key_copy(changes, "expose", spec, "expose");
    key_copy(changes, "include", spec, "include");
    key_copy(changes, "env", spec, "env");
    key_copy(changes, "rootfs", spec, "rootfs");
    key_copy(changes, "images", spec, "images");
    if (!text_equal(json_get_text(spec, "as-of"), "now"))
        key_copy(changes, "as_of", spec, "as-of");
    if (runtime)
        json_object_set_new(changes, "runtime", json_pack("{s:s, s:s}", "trusted", runtime, "untrusted", runtime));
    project_update(project, changes);
}
