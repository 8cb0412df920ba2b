/* What a worker gets. A key that is on none of the lists here stays with darnd. */
#include "base/fs.h"
#include "base/text.h"
#include "config/models.h"
#include "git/program.h"
#include "git/remote/pack_transfer.h"
#include "job/promote/promote.h"
#include "job/remote/remote.h"
#include "job/repair/repair.h"
#include "stages/prepare/origin.h"
#include "stages/prepare/supply.h"
#include "stages/race/fixer_plan.h"
#include "store/hash.h"

static const char *const project_keys[] = {
    "name",    "branch",         "ref",      "setup",     "checks",           "services",
    "repeat",  "known_failures", "detected", "fixers",    "default_fixers",   "env",
    "timeout", "protect",        "allow",    "generated", "network",          "expose",
    "rootfs",  "runtime",        "limits",   "merge",     "untrusted_routes", "leave_out",
    NULL};
static const char *const model_keys[] = {"name",    "api",     "model", "url",    "max_tokens",
                                         "timeout", "retries", "price", "budget", NULL};
static const char *const route_keys[] = {"name", "url", "header", "prefix", NULL};
static const char *const memory_keys[] = {"last_green",    "greens",    "green_versions", "base_ref",
                                          "base_failures", "elsewhere", "replays",        NULL};
static const char *const race_keys[] = {"ref", "rejected", "expect_green", NULL};

static json_t *keys_copy(const json_t *from, const char *const *keys) {
    json_t *copy = json_object();

    for (; *keys; keys++)
        json_object_set(copy, *keys, json_object_get(from, *keys));
    return copy;
}

/* Only those that a fixer of this race would call. */
static json_t *models_brief(const Project *project) {
    SCOPED(fixer_plan_release) FixerPlan plan = {0};
    json_t *models = json_object();

    (void) fixer_plan_build(project, &plan, &(Error){0});
    for (size_t i = 0; i < plan.count; i++) {
        const json_t *model = NULL;
        if (!plan.items[i].fixer->paid || model_find(project->models, plan.items[i].options, &model, &(Error){0}) < 0)
            continue;
        const char *name = json_get_label(model, "name");
        json_t *copy = keys_copy(model, model_keys);
        if (json_get_text(model, "key_file"))
            json_object_set_new(copy, "key", json_sprintf("model-%s", name));
        if (json_get_text(model, "ca_file"))
            json_object_set_new(copy, "ca", json_sprintf("model-%s.ca", name));
        json_object_set_new(models, name, copy);
    }
    return models;
}

static json_t *project_brief(const WorkspaceSpec *place) {
    json_t *brief = keys_copy(place->project->json, project_keys), *routes = json_array();
    SCOPED(memory_release) char *remote = program_redact(place->project->remote);

    FOR_EACH_ITEM (route, place->project->routes) {
        json_t *copy = keys_copy(route, route_keys);
        json_object_set_new(copy, "key",
                            json_sprintf("route-%s.%s", place->project->name, json_get_label(route, "name")));
        json_array_append_new(routes, copy);
    }
    json_object_set_new(brief, "routes", routes);
    if (json_array_size(routes) == 0)
        json_object_del(brief, "routes");
    json_object_set_new(brief, "models", models_brief(place->project));
    /* Warm bases are told apart by their remote, for which a hash will do. */
    json_set_text(brief, "remote", hash_of(remote).hex);
    json_object_set_new(brief, "origin",
                        json_pack("{s:s, s:i}", "commit", place->commit.hex, "level", (int) origin_of(place)));
    return brief;
}

static int commits_pack(const Job *job, const WorkspaceSpec *place, json_t *brief, Error *err) {
    const json_t *memory = json_object_get(brief, "memory");
    SCOPED(strings_release) Strings refs = {0}, extras = {0};
    ObjectId green = job_commit_id(memory, "last_green");
    json_t *label = NULL, *content = NULL;

    int r = supply_pack(place, &green, &content, err);
    if (r < 0)
        return r;
    json_object_set_new(json_object_get(brief, "project"), "content", content);
    strings_add(&extras, json_get_label(content, "supplement"));
    strings_add(&refs, place->project->ref);
    strings_add(&refs, json_get_label(job->spec, "ref"));
    strings_add(&refs, json_get_label(memory, "base_ref"));
    strings_sort(&refs);
    strings_add(&extras, json_get_label(memory, "last_green"));
    FOR_EACH_ITEM (replay, json_object_get(memory, "replays"))
        strings_add(&extras, json_get_label(replay, "head"));

    r = pack_transfer_write(place->repo,
                            &(PackTransfer){&refs, &place->commit, &extras, json_object_get(job->spec, "haves")},
                            json_get_label(job->spec, "folder"), &label, err);
    json_object_set_new(brief, "label", label);
    return r;
}

static int brief_write(const Job *job, const json_t *brief, json_t *result, Error *err) {
    const char *folder = json_get_label(job->spec, "folder");
    SCOPED(memory_release) char *path = xformat("%s/brief", folder), *pack = xformat("%s/pack", folder);
    SCOPED(buffer_release) Buffer text = {0};
    struct stat status;

    json_append_line(&text, brief);
    if (text.size > REMOTE_BRIEF_LIMIT)
        return error_set(err, -EFBIG, "the worker's brief is larger than %s", size_text(REMOTE_BRIEF_LIMIT).text);
    if (stat(pack, &status) < 0)
        return error_add(err, -errno, "cannot read '%s'", pack);
    json_set_int(result, "brief_size", (int64_t) text.size);
    json_set_int(result, "pack_size", status.st_size);
    return file_replace(AT_FDCWD, path, text.data, text.size, 0600, err);
}

static json_t *model_names(json_t *models) {
    json_t *names = json_array(), *model;
    const char *name;

    json_object_foreach (models, name, model)
        json_array_append_new(names, json_string(name));
    return names;
}

int job_pack(const Job *job, json_t *result, Error *err) {
    const char *folder = json_get_label(job->spec, "folder");
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(project_release) Project *project = NULL;
    ObjectId trusted, commit;

    int r = job_mirror(job, &repo, err);
    if (r < 0)
        return r;
    race_prepare(repo, job);
    r = repair_locate(repo, job, "", &project, &trusted, &commit, err);
    if (r >= 0)
        r = repair_pin(repo, json_get_int(job->spec, "incident"), &commit, err);
    if (r >= 0)
        r = tree_remove(AT_FDCWD, folder, err);
    if (r >= 0)
        r = directory_create(AT_FDCWD, folder, 0700, err);
    if (r < 0)
        return r;

    WorkspaceSpec place = {.repo = repo, .commit = commit, .ref = json_get_text(job->spec, "ref"), .project = project};
    SCOPED(json_release) json_t *brief = keys_copy(job->spec, race_keys);
    json_t *memory = keys_copy(json_object_get(job->spec, "memory"), memory_keys), *travels = project_brief(&place);
    json_object_set(memory, "models", json_object_get(job->spec, "accounts"));
    json_object_update_new(brief,
                           json_pack("{s:o, s:o, s:s}", "project", travels, "memory", memory, "commit", commit.hex));
    json_object_set(result, "attempt", json_object_get(job->spec, "attempt"));
    json_object_set_new(result, "place",
                        json_pack("{s:s, s:s, s:O*, s:O*, s:o}", "commit", commit.hex, "trusted", trusted.hex, "merge",
                                  json_object_get(project->json, "merge"), "last_green",
                                  json_object_get(memory, "last_green"), "models",
                                  model_names(json_object_get(travels, "models"))));
    r = commits_pack(job, &place, brief, err);
    return r < 0 ? r : brief_write(job, brief, result, err);
}
