#include "stages/prepare/kept/warm.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/remote/mirror.h"
#include "git/survey.h"
#include "stages/common/job_events.h"
#include "stages/common/paths.h"
#include "stages/prepare/kept/run_caches.h"
#include "stages/prepare/setup.h"
#include "stages/prepare/supply.h"
#include "stages/prepare/transfer/git.h"
#include "stages/prepare/transfer/transfer.h"
#include "stages/prepare/versions.h"

/* Under a day, so that a nightly check meets today's dependencies. */
#define SETUP_AGE_LIMIT (20 * USEC_PER_HOUR)
/* Each move leaves a pack in the sandbox's git. */
enum { MOVES_PER_REPACK = 32, SETUP_PATH_LIMIT = 256 };

static void identity_append(Buffer *text, const char *path, bool with_time) {
    struct stat status = {0};

    (void) stat(path, &status);
    buffer_printf(text, "%s %ju %jd\n", path, (uintmax_t) status.st_ino, with_time ? (intmax_t) status.st_mtime : 0);
}

/* The policy of trusted work with root's defaults filled in, which only a new sandbox shows. The caller frees it. */
static char *policy_text(const Workspace *workspace) {
    const json_t *runtime = json_object_get(json_object_get(workspace->spec.project->json, "runtime"), "trusted");
    SCOPED(json_release) json_t *wanted = json_deep_copy(workspace->policy.json), *row = NULL;
    SandboxName probe;
    Error err = {0};

    json_object_del(wanted, "runtime");
    json_object_update_new(wanted, json_pack("{s:O*}", "runtime", runtime));
    if (sandbox_create(workspace->client, &(SandboxSpec){.root = workspace->root, .policy = wanted}, &probe, &err) >=
        0) {
        (void) sandbox_describe(workspace->client, probe.text, &row, &err);
        (void) sandbox_destroy(workspace->client, probe.text, &err);
    }
    return json_dumps(json_object_get(row, "policy") ?: wanted, JSON_SORT_KEYS);
}

WarmKeys warm_keys(const Workspace *workspace) {
    const Project *project = workspace->spec.project;
    const Toolchains *toolchains = &workspace->policy.toolchains;
    SCOPED(memory_release) char *policy = policy_text(workspace);
    SCOPED(buffer_release) Buffer text = {0};
    WarmKeys keys;

    buffer_printf(&text, DARN_VERSION "\n%s\n%s\n%s\n", workspace->root, project->ref, policy);
    buffer_printf(&text, "%s\n", project->remote);
    json_append_line(&text, project->leave_out ?: json_null());
    buffer_printf(&text, "%d\n", workspace->spec.handover && workspace->spec.handover->secret);
    identity_append(&text, project->git_crypt_key_file ?: "", true);
    for (size_t i = 0; i < toolchains->count; i++) {
        identity_append(&text, toolchains->items[i].source ?: toolchains->items[i].path, false);
        FOR_EACH_STRING (hidden, &toolchains->items[i].hidden)
            buffer_printf(&text, "-%s\n", hidden);
    }
    keys.pristine = text_digest(text.data);
    identity_append(&text, "/var/lib/dpkg/status", true);
    buffer_puts(&text, project->setup);
    json_append_line(&text, project->services ?: json_null());
    keys.base = text_digest(text.data);
    return keys;
}

static SandboxName name_of(const char *project, const char *layer) {
    SCOPED(memory_release) char *text = xformat("warm-%.36s-%.8s-%s", project, text_digest(project).hex, layer);
    SandboxName name = {0};

    memcpy(name.text, text, strlen(text));
    return name;
}

void warm_open(Workspace *workspace, Warm *ret_warm) {
    const WorkspaceSpec *spec = &workspace->spec;
    const char *project = spec->project->name;

    *ret_warm = (Warm){.workspace = workspace};
    if (spec->checkout || spec->project->as_of || !text_is_name(project) || !*spec->project->ref ||
        repo_tags_digest(spec->repo, &ret_warm->tags, IGNORE_ERROR("it only costs time")) < 0)
        return;
    if ((workspace->origin == ORIGIN_UNTRUSTED && supply_is_secret(spec)) ||
        json_object_get(spec->project->job, "image") || json_object_get(spec->project->job, "services"))
        return;
    ret_warm->reads = true;
    ret_warm->writes = workspace->origin == ORIGIN_DEFAULT;
    ret_warm->keys = warm_keys(workspace);
    ret_warm->pristine = (WarmLayer){.name = name_of(project, "files"), .built_usec = realtime_usec()};
    ret_warm->base = (WarmLayer){.name = name_of(project, "setup"), .built_usec = realtime_usec()};
}

/* The sandbox's labels if it was made for this key, else NULL. The caller owns them. */
static json_t *labels_read(const Warm *warm, const char *sandbox, const ObjectId *key, ObjectId *ret_commit) {
    SCOPED(json_release) json_t *row = NULL;

    (void) sandbox_describe(warm->workspace->client, sandbox, &row, IGNORE_ERROR("there may be none"));
    json_t *labels = json_object_get(row, "labels");
    const char *commit = json_get_label(labels, "commit");
    if (!text_equal(json_get_text(labels, "key"), key->hex) || strlen(commit) != sizeof ret_commit->hex - 1)
        return NULL;
    memcpy(ret_commit->hex, commit, sizeof ret_commit->hex);
    return json_incref(labels);
}

static bool is_fresh(const json_t *labels) {
    return realtime_usec() - (uint64_t) json_get_int(labels, "built_usec") < SETUP_AGE_LIMIT;
}

/* Forks a layer. It may be replaced at any moment, so the labels that count are the fork's own. */
static json_t *layer_fork(Warm *warm, const WarmLayer *layer, const ObjectId *key, Fork *ret_fork,
                          ObjectId *ret_commit) {
    if (!warm->reads || fork_open(warm->workspace, layer->name.text, ret_fork, IGNORE_ERROR("there may be none")) < 0)
        return NULL;
    return labels_read(warm, ret_fork->name.text, key, ret_commit);
}

static bool is_identical(const Warm *warm, const json_t *labels) {
    const WorkspaceSpec *spec = &warm->workspace->spec;

    return text_equal(json_get_text(labels, "commit"), spec->commit.hex) &&
           text_equal(json_get_text(labels, "tags"), warm->tags.hex) && text_equal(spec->ref, spec->project->ref);
}

static bool layer_move(Warm *warm, WarmLayer *layer, Fork *fork, const json_t *labels, const ObjectId *from) {
    bool unchanged = is_identical(warm, labels), retag = !text_equal(json_get_text(labels, "tags"), warm->tags.hex);
    Error err = {0};

    if ((unchanged ? transfer_git_branches(fork, &err) : transfer_from_warm(fork, from, retag, &err)) < 0) {
        if (err.code != -EINTR)
            job_note("The warm base cannot be used: %s", err.message);
        return false;
    }
    *layer = (WarmLayer){layer->name, (uint64_t) json_get_int(labels, "built_usec"),
                         json_get_int(labels, "moves") + !unchanged, unchanged};
    warm->workspace->warm = true;
    return true;
}

bool warm_take_pristine(Warm *warm) {
    Fork *fork = &warm->workspace->pristine;
    ObjectId from;
    SCOPED(json_release) json_t *labels = layer_fork(warm, &warm->pristine, &warm->keys.pristine, fork, &from);

    if (labels && layer_move(warm, &warm->pristine, fork, labels, &from))
        return true;
    fork_release(fork);
    return false;
}

static bool setup_still_holds(const Warm *warm, const json_t *labels, const ObjectId *from) {
    const WorkspaceSpec *spec = &warm->workspace->spec;
    SCOPED(strings_release) Strings changed = {0};

    if (!json_get_bool(labels, "only_installs"))
        return is_identical(warm, labels);
    if (repo_changes(spec->repo, from, &spec->commit, &changed, IGNORE_ERROR("`setup` runs again then")) < 0 ||
        services_read(spec->project, warm->workspace->prefix, &changed))
        return false;
    FOR_EACH_STRING (path, &changed)
        if (path_is_manifest(path) || path_is_installed(path) || text_equal(path_name(path), ".gitignore") ||
            path_is_gits_own(path))
            return false;
    return !repo_names_submodule(spec->repo, &spec->commit, &changed);
}

bool warm_take_base(Warm *warm) {
    Workspace *workspace = warm->workspace;
    ObjectId from;
    SCOPED(json_release) json_t *labels = layer_fork(warm, &warm->base, &warm->keys.base, &workspace->base, &from);

    if (!labels || !is_fresh(labels) || !setup_still_holds(warm, labels, &from) ||
        !layer_move(warm, &warm->base, &workspace->base, labels, &from)) {
        fork_release(&workspace->base);
        return false;
    }
    workspace->setup_reused = true;
    workspace->setup_only_installs = json_get_bool(labels, "only_installs");
    FOR_EACH_ITEM (path, json_object_get(labels, "setup_paths")) {
        Buffer bytes = {0};
        json_bytes_read(path, &bytes);
        strings_adopt(&workspace->setup_paths, buffer_take(&bytes));
    }
    return true;
}

json_t *warm_versions(const Warm *warm) {
    return warm->reads ? versions_in(warm->workspace, warm->base.name.text) : NULL;
}

/* A late report on an old commit must not take the base backwards. Two jobs may still cross, which is harmless. */
static bool kept_is_newer(const Warm *warm, const WarmLayer *layer, const ObjectId *key) {
    const WorkspaceSpec *spec = &warm->workspace->spec;
    ObjectId kept, tip;
    SCOPED(json_release) json_t *labels = labels_read(warm, layer->name.text, key, &kept);

    return labels && !text_equal(kept.hex, spec->commit.hex) &&
           mirror_tip(spec->repo, spec->ref, &tip, IGNORE_ERROR("it only costs time")) >= 0 &&
           !text_equal(tip.hex, spec->commit.hex) && history_holds(spec->repo, &kept, &spec->commit) &&
           history_holds(spec->repo, &tip, &kept);
}

static void layer_keep(const Warm *warm, const WarmLayer *layer, const ObjectId *key, Fork *fork, json_t *labels) {
    static const ForkCommand repack = {.script = "git repack -d -q -n --geometric=2", .at_top = true, .offline = true};
    const WorkspaceSpec *spec = &warm->workspace->spec;
    SCOPED(fork_run_release) ForkRun run = {0};
    SandboxName copy = {0};
    Error err = {0};

    if (!warm->writes || layer->unchanged || kept_is_newer(warm, layer, key))
        return;
    json_object_update_new(labels, json_pack("{s:s, s:s, s:s, s:s, s:I, s:I}", "warm", spec->project->name, "key",
                                             key->hex, "commit", spec->commit.hex, "tags", warm->tags.hex, "built_usec",
                                             (json_int_t) layer->built_usec, "moves", (json_int_t) layer->moves));
    int r = layer->moves % MOVES_PER_REPACK == MOVES_PER_REPACK - 1 ? fork_run(fork, &repack, &run, &err) : 0;
    if (r >= 0)
        r = sandbox_fork(fork->client, fork->name.text, &(SandboxSpec){.labels = labels}, &copy, &err);
    if (r >= 0)
        r = sandbox_rename(fork->client, copy.text, layer->name.text, true, &err);
    if (r >= 0)
        (void) sandbox_keep_spares(fork->client, layer->name.text, 1, IGNORE_ERROR("forks are only slower"));
    else
        job_note("The warm base was not kept: %s", err.message);
}

void warm_keep_pristine(Warm *warm) {
    SCOPED(json_release) json_t *labels = json_object();
    Workspace *workspace = warm->workspace;

    layer_keep(warm, &warm->pristine, &warm->keys.pristine, &workspace->pristine, labels);
    if (warm->writes && !setup_is_needed(&workspace->spec) && !workspace->spec.project->uses_jobs)
        (void) sandbox_destroy(workspace->client, warm->base.name.text, IGNORE_ERROR("there may be none"));
}

void warm_keep_base(Warm *warm) {
    Workspace *workspace = warm->workspace;
    SCOPED(json_release)
    json_t *labels = json_pack("{s:b, s:[]}", "only_installs", workspace->setup_only_installs, "setup_paths");

    if (workspace->setup_paths.count > SETUP_PATH_LIMIT) {
        if (warm->writes)
            job_note("The result of setup is not kept: it changes more than %d files that git does not ignore.",
                     SETUP_PATH_LIMIT);
        return;
    }
    FOR_EACH_STRING (path, &workspace->setup_paths)
        json_array_append_new(json_object_get(labels, "setup_paths"), json_bytes(path, strlen(path)));
    layer_keep(warm, &warm->base, &warm->keys.base, &workspace->base, labels);
}

void warm_keep_caches(Workspace *workspace, Fork *source, uint64_t since_usec) {
    SCOPED(strings_release) Strings caches = {0};
    Warm warm;

    warm_open(workspace, &warm);
    if (warm.writes)
        caches_list(source, since_usec, &caches);
    for (int is_base = 0; caches.count > 0 && is_base < 2; is_base++) {
        const WarmLayer *layer = is_base ? &warm.base : &warm.pristine;
        SCOPED(fork_release) Fork fork = {0};
        SandboxName copy;
        ObjectId commit;
        Error err = {0};
        SCOPED(json_release)
        json_t *labels = layer_fork(&warm, layer, is_base ? &warm.keys.base : &warm.keys.pristine, &fork, &commit);
        if (!labels)
            continue;
        caches_give(source, &caches, fork.name.text, is_base);
        if (sandbox_fork(fork.client, fork.name.text, &(SandboxSpec){0}, &copy, &err) >= 0)
            (void) sandbox_rename(fork.client, copy.text, layer->name.text, true, &err);
    }
}

bool warm_is_current(const Warm *warm, bool with_base) {
    ObjectId commit;
    SCOPED(json_release) json_t *pristine = labels_read(warm, warm->pristine.name.text, &warm->keys.pristine, &commit);
    SCOPED(json_release) json_t *base = labels_read(warm, warm->base.name.text, &warm->keys.base, &commit);

    return is_identical(warm, pristine) && (!with_base || (is_identical(warm, base) && is_fresh(base)));
}

bool warm_would_serve(const Warm *warm, const Warm *other) {
    return warm->writes && text_equal(warm->keys.pristine.hex, other->keys.pristine.hex);
}
