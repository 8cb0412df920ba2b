#include "job/check_config.h"

#include "base/confine/keeper.h"
#include "base/text.h"
#include "config/config.h"
#include "forge/forge.h"
#include "hooks/source.h"
#include "http/client.h"
#include "job/job.h"
#include "stages/fixers/fixer.h"
#include "stages/promote/command/host_command.h"
#include "stages/promote/stage.h"

int operator_config_load(const char *path, json_t **ret_config, Error *err) {
    const ConfigKinds kinds = {
        .stage = stage_kind_at, .fixer = fixer_kind_at, .source = source_kind_at, .forge = forge_kind_at};
    int r = tools_load(err);
    return r < 0 ? r : config_load(path, &kinds, ret_config, err);
}

/* The result is printed, and a remote's URL may hold a token. */
static void remote_redact(json_t *project) {
    const char *remote = json_get_label(project, "remote"), *scheme_end = strstr(remote, "://");
    const char *authority = scheme_end ? scheme_end + strlen("://") : "";
    const char *at = memrchr(authority, '@', strcspn(authority, "/"));

    if (at && !text_after(remote, "ssh://"))
        json_object_set_new(project, "remote", json_sprintf("%.*s***%s", (int) (authority - remote), remote, at));
}

static int forge_try(const Project *project, json_t *report, Error *err) {
    SCOPED(forge_release) Forge *forge = NULL;
    SCOPED(json_release) json_t *self = NULL, *repository = NULL, *pulls = NULL, *ci = NULL;

    int r = forge_open(project, NULL, &forge, err);
    if (r >= 0)
        r = forge_self(forge, &self, err);
    if (r >= 0)
        r = forge_repository(forge, &repository, err);
    if (r >= 0)
        r = forge_pulls(forge, &pulls, err);
    if (r >= 0 && json_array_size(pulls) > 0)
        r = forge_ci(forge, json_get_label(json_array_get(pulls, 0), "head_sha"), NULL, &ci, err);
    if (r < 0)
        return r;
    json_set_text(report, "login", json_get_text(self, "login"));
    json_set_text(report, "url", json_get_text(repository, "url"));
    json_object_set(report, "can_push", json_object_get(repository, "can_push"));
    return 0;
}

/* {"project", "login", "url", "can_push"} or {"project", "error"} */
static json_t *forge_report(const Project *project) {
    json_t *report = json_pack("{s:s}", "project", project->name);
    Error err = {0};

    if (forge_try(project, report, &err) < 0)
        json_set_text(report, "error", err.message);
    return report;
}

static void warnings_add(const Project *project, json_t *warnings) {
    const char *api = project->forge.api_url;

    FOR_EACH_PAIR (name, stage, project->stages)
        if (stage_type(stage)->opens_pull && !project->forge.type)
            json_array_append_new(warnings,
                                  json_sprintf("the stage '%s' of '%s' cannot open a pull request without 'forge:'",
                                               name, project->name));
    if (api && !url_is_secure(api) && !url_is_loopback(api))
        json_array_append_new(warnings,
                              json_sprintf("the token of '%s' goes to %s without encryption", project->name, api));
    FOR_EACH_ITEM (options, project->fixers) {
        const Fixer *fixer = fixer_find(json_get_label(options, "use"));
        if (fixer && fixer->paid && !project->models)
            json_array_append_new(warnings, json_sprintf("the fixer '%s' of '%s' cannot run without 'models:'",
                                                         json_get_label(options, "name"), project->name));
    }
}

static void confinement_warn(const json_t *config, json_t *warnings) {
    bool probed = false;
    Error err = {0};

    FOR_EACH_PAIR (project_name, project, json_object_get(config, "projects"))
        FOR_EACH_PAIR (name, stage, json_object_get(project, "stages")) {
            if (!host_command_is_needed(stage))
                continue;
            if (!probed && keeper_probe(&err) >= 0)
                return;
            probed = true;
            json_array_append_new(warnings, json_sprintf("the stage '%s' of '%s' cannot run its commands here: %s (%s)",
                                                         name, project_name, err.message, KEEPER_REMEDY));
        }
}

int job_check_config(const Job *job, json_t *result, Error *err) {
    SCOPED(json_release) json_t *config = NULL, *names = json_array(), *warnings = json_array(), *forges = json_array();

    int r = operator_config_load(json_get_label(job->spec, "path"), &config, err);
    if (r < 0)
        return r;
    FOR_EACH_PAIR (name, project, json_object_get(config, "projects")) {
        json_array_append_new(names, json_text(name));
        remote_redact(project);
        SCOPED(project_release) Project *loaded = project_new(project);
        warnings_add(loaded, warnings);
        if (json_get_bool(job->spec, "online") && loaded->forge.type)
            json_array_append_new(forges, forge_report(loaded));
    }
    confinement_warn(config, warnings);
    if (json_get_bool(job->spec, "online"))
        json_object_set(result, "forges", forges);
    json_object_set(result, "projects", names);
    json_object_set(result, "warnings", warnings);
    json_object_set(result, "config", config);
    return 0;
}
