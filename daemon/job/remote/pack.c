/* What a worker gets. A key stays with darnd unless its Option or a list here says otherwise. */
#include "base/fs.h"
#include "config/models.h"
#include "git/program.h"
#include "git/remote/mirror.h"
#include "git/remote/pack_transfer.h"
#include "job/remote/remote.h"
#include "job/repair/race.h"
#include "stages/prepare/origin.h"
#include "stages/prepare/supply.h"
#include "stages/race/fixer_plan.h"
#include "store/hash.h"

static const char *const model_keys[] = {"name",    "api",     "model", "url",    "max_tokens",
                                         "timeout", "retries", "price", "budget", NULL};
static const char *const route_keys[] = {"name", "url", "header", "prefix", NULL};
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

    (void) fixer_plan_build(project, &plan, IGNORE_ERROR("the worker says so"));
    for (size_t i = 0; i < plan.count; i++) {
        const json_t *model = NULL;
        if (!plan.items[i].fixer->paid ||
            model_find(project->models, plan.items[i].options, &model, IGNORE_ERROR("its fixer says so")) < 0)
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

static void routes_brief(const Project *project, const char *key, const char *noun, json_t *brief) {
    SCOPED(json_release) json_t *routes = json_array();

    FOR_EACH_ITEM (route, json_object_get(project->json, key)) {
        json_t *copy = keys_copy(route, route_keys);
        json_object_set_new(copy, "key", json_sprintf("%s-%s.%s", noun, project->name, json_get_label(route, "name")));
        json_array_append_new(routes, copy);
    }
    if (json_array_size(routes) > 0)
        json_object_set(brief, key, routes);
}

static json_t *project_brief(const Project *project) {
    json_t *brief = project_share(project, OPTION_TO_WORKER);
    SCOPED(memory_release) char *remote = program_redact(project->remote);

    routes_brief(project, "routes", "route", brief);
    routes_brief(project, "registries", "registry", brief);
    json_object_set_new(brief, "models", models_brief(project));
    /* Warm bases are told apart by their remote, for which a hash will do. */
    json_set_text(brief, "remote", hash_of(remote).hex);
    return brief;
}

static int commits_pack(const Job *job, const WorkspaceSpec *spec, const RepairHistory *history, json_t *brief,
                        Error *err) {
    SCOPED(strings_release) Strings refs = {0}, extras = {0};
    ObjectId green = object_id_of(history->last_green), supplement;
    json_t *label = NULL;

    int r = supply_pack(spec, &green, &supplement, err);
    if (r < 0)
        return r;
    Handover handover = {supplement.hex, supply_is_secret(spec), .commit = spec->commit.hex, .origin = origin_of(spec)};
    json_object_set_new(brief, "handover", handover_to_json(&handover));
    strings_add(&refs, spec->project->ref);
    strings_add(&refs, spec->ref ?: "");
    strings_add(&refs, history->base_ref ?: "");
    strings_sort(&refs);
    strings_add(&extras, supplement.hex);
    strings_add(&extras, green.hex);
    FOR_EACH_ITEM (replay, history->replays)
        strings_add(&extras, json_get_label(replay, "head"));

    r = pack_transfer_write(spec->repo,
                            &(PackTransfer){&refs, &spec->commit, &extras, json_object_get(job->spec, "haves")},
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
    json_t *names = json_array();

    FOR_EACH_PAIR (name, model, models)
        json_array_append_new(names, json_string(name));
    return names;
}

/* The history without the paths of darnd's host, and with the models' accounts as they are now. */
static json_t *history_brief(const Job *job, const RepairHistory *history) {
    return repair_history_to_json(&(RepairHistory){
        .greens = history->greens,
        .last_green = history->last_green,
        .green_versions = history->green_versions,
        .base_ref = history->base_ref,
        .base_failures = history->base_failures,
        .elsewhere = history->elsewhere,
        .replays = history->replays,
        .models = json_object_get(job->spec, "accounts"),
    });
}

int job_pack(const Job *job, json_t *result, Error *err) {
    const char *folder = json_get_label(job->spec, "folder");
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(race_place_release) RacePlace place = {0};
    const WorkspaceSpec *spec = &place.spec;

    int r = job_mirror(job, &repo, err);
    if (r < 0)
        return r;
    RepairHistory history = race_history(repo, job);
    r = race_locate(repo, job, NULL, &place, err);
    if (r >= 0)
        r = mirror_keep(repo, json_get_int(job->spec, "incident"), &spec->commit, err);
    if (r >= 0)
        r = tree_remove(AT_FDCWD, folder, err);
    if (r >= 0)
        r = directory_create(AT_FDCWD, folder, 0700, err);
    if (r < 0)
        return r;

    SCOPED(json_release) json_t *brief = keys_copy(job->spec, race_keys);
    json_t *project = project_brief(spec->project);
    json_t *merge = *spec->merge.head.hex
                        ? json_pack("{s:s, s:s}", "commit", spec->commit.hex, "head", spec->merge.head.hex)
                        : NULL;
    json_object_update_new(brief, json_pack("{s:o, s:o, s:s}", "project", project, "memory",
                                            history_brief(job, &history), "commit", spec->commit.hex));
    json_object_set(result, "attempt", json_object_get(job->spec, "attempt"));
    json_object_set_new(result, "place",
                        json_pack("{s:s, s:s, s:o*, s:s*, s:o}", "commit", spec->commit.hex, "trusted",
                                  place.trusted.hex, "merge", merge, "last_green", history.last_green, "models",
                                  model_names(json_object_get(project, "models"))));
    r = commits_pack(job, spec, &history, brief, err);
    return r < 0 ? r : brief_write(job, brief, result, err);
}
