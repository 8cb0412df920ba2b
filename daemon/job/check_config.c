#include "job/check_config.h"

#include "base/text.h"
#include "config/config.h"
#include "hooks/source.h"
#include "job/job.h"
#include "stages/fixers/fixer.h"
#include "stages/stage.h"

int operator_config_load(const char *path, json_t **ret_config, Error *err) {
    const ConfigKinds kinds = {.stage = stage_kind_at, .fixer = fixer_kind_at, .source = source_kind_at};
    return config_load(path, &kinds, ret_config, err);
}

/* The result is printed, and a remote's URL may hold a token. */
static void remote_redact(json_t *project) {
    const char *remote = json_get_label(project, "remote"), *scheme_end = strstr(remote, "://");
    const char *authority = scheme_end ? scheme_end + strlen("://") : "";
    const char *at = memrchr(authority, '@', strcspn(authority, "/"));

    if (at && !text_after(remote, "ssh://"))
        json_object_set_new(project, "remote", json_sprintf("%.*s***%s", (int) (authority - remote), remote, at));
}

static void warnings_add(const json_t *project, json_t *warnings) {
    FOR_EACH_ITEM (options, json_object_get(project, "fixers")) {
        const Fixer *fixer = fixer_find(json_get_label(options, "use"));
        if (fixer && fixer->paid && !json_object_get(project, "models"))
            json_array_append_new(warnings,
                                  json_sprintf("the fixer '%s' of '%s' cannot run without 'models:'",
                                               json_get_label(options, "name"), json_get_label(project, "name")));
    }
}

int job_check_config(const json_t *spec, json_t *result, Error *err) {
    SCOPED(json_release) json_t *config = NULL, *names = json_array(), *warnings = json_array();
    const char *name = NULL;
    json_t *project = NULL;

    int r = operator_config_load(json_get_label(spec, "path"), &config, err);
    if (r < 0)
        return r;
    json_object_foreach (json_object_get(config, "projects"), name, project) {
        json_array_append_new(names, json_text(name));
        remote_redact(project);
        warnings_add(project, warnings);
    }
    json_object_set(result, "projects", names);
    json_object_set(result, "warnings", warnings);
    json_object_set(result, "config", config);
    return 0;
}
