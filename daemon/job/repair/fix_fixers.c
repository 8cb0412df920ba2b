#include "job/repair/fix_fixers.h"

#include "base/text.h"
#include "config/config.h"
#include "config/models.h"
#include "job/check_config.h"
#include "stages/fixers/fixer.h"

static int models_take(const char *path, json_t *project, Error *err) {
    SCOPED(json_release) json_t *config = NULL;

    int r = operator_config_load(path, &config, err);
    if (r >= 0)
        json_object_set(project, "models", json_object_get(config, "models"));
    return r;
}

/* The loader fills in the defaults of its options, as it would for a file. */
static int builtin_load(json_t *options, Error *err) {
    const char *use = json_get_label(options, "use");
    SCOPED(strings_release) Strings known = {0};
    SCOPED(json_release) json_t *recipe = NULL;
    SCOPED(buffer_release) Buffer text = {0};
    const ConfigKind *kind;

    for (size_t i = 0; (kind = fixer_kind_at(i)); i++)
        if (!text_equal(kind->name, "command"))
            strings_add(&known, kind->name);
    if (!strings_contain(&known, use))
        return error_set(err, -EINVAL, "--fixer takes NAME=CMD or a built-in fixer, not '%s'; did you mean '%s'?", use,
                         text_nearest(use, &known));
    buffer_printf(&text, "fixers: [{use: %s}]\n", use);
    int r = config_parse_recipe("--fixer", &text, fixer_kind_at, &recipe, err);
    if (r >= 0)
        json_object_update_missing(options, json_array_get(json_object_get(recipe, "fixers"), 0));
    return r;
}

/* A fixer that the options ask for must have its model. One from .darn.yaml may fail alone, and leave the free ones. */
static int paid_complete(const Job *job, const json_t *project, json_t *options, bool asked, Error *err) {
    const json_t *model = NULL;

    json_object_set(options, "model", json_object_get(job->spec, "model"));
    json_object_set(options, "count", json_object_get(job->spec, "count"));
    if (asked && !json_get_text(job->spec, "config"))
        return error_set(err, -EINVAL, "'%s' needs a model; name a file of yours that has 'models:' with --config FILE",
                         json_get_label(options, "name"));
    return asked ? model_find(json_object_get(project, "models"), options, &model, err) : 0;
}

static bool is_paid(const json_t *options) {
    const Fixer *fixer = fixer_find(json_get_label(options, "use"));
    return fixer && fixer->paid;
}

static int agent_add(json_t *project, Error *err) {
    FOR_EACH_ITEM (options, json_object_get(project, "fixers"))
        if (is_paid(options))
            return 0;
    FOR_EACH_ITEM (options, json_object_get(project, "fixers"))
        if (text_equal(json_get_text(options, "name"), "agent"))
            return error_set(err, -EINVAL, "two fixers are named 'agent'");
    if (!json_object_get(project, "fixers"))
        json_object_set_new(project, "fixers", json_array());
    json_array_append_new(json_object_get(project, "fixers"), json_pack("{s:s, s:s}", "name", "agent", "use", "agent"));
    return 0;
}

int fixers_complete(const Job *job, Project **resolved, Error *err) {
    json_t *project = json_deep_copy((*resolved)->json);
    bool wants_model = json_object_get(job->spec, "model") || json_object_get(job->spec, "count");
    bool named = job->project->fixers;

    int r = json_get_text(job->spec, "config") ? models_take(json_get_text(job->spec, "config"), project, err) : 0;
    if (r >= 0 && wants_model)
        r = agent_add(project, err);
    FOR_EACH_ITEM (options, json_object_get(project, "fixers")) {
        /* Whatever came through the loader has a round. */
        if (r >= 0 && !json_object_get(options, "round") && !json_object_get(options, "run"))
            r = builtin_load(options, err);
        if (r >= 0 && is_paid(options))
            r = paid_complete(job, project, options, named || wants_model, err);
    }
    project_update(resolved, project);
    return r;
}
