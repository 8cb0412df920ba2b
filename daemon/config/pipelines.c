/* A project's promotion stages, and the pipelines that put them in order. */
#include "base/text.h"
#include "config/hours.h"
#include "config/loader.h"

#define PIPELINE_LIMIT 64

/* Every pipeline starts with these, which the repair job runs. */
static const char *const opening[] = {"sandbox", "verify"};

static const Vocabulary stage_types = {"stage type", NULL}, stage_names = {"stage", NULL};
static const Vocabulary fixer_names = {"fixer", NULL};

static const Option stage_options[] = {
    {.key = "type", .type = OPTION_NAME},
    {.key = "approve", .type = OPTION_BOOL, .fallback = "true"},
    {.key = "auto", .type = OPTION_TEXT_LIST},
    {.key = "approval_ttl", .type = OPTION_DURATION, .fallback = "24h", .least = 1000000},
    {.key = "hours", .type = OPTION_TEXT, .check = hours_check},
    {.key = "before", .type = OPTION_TEXT},
    {.key = "after", .type = OPTION_TEXT},
    {.key = "credentials", .type = OPTION_SECRET_MAP},
    {.key = "env", .type = OPTION_TEXT_MAP},
    {.key = "user_manager", .type = OPTION_BOOL},
    {0},
};

static const Option pipeline_options[] = {
    {.key = "branch", .type = OPTION_SECTION},
    {.key = "pull_request", .type = OPTION_SECTION},
    {.key = "files", .type = OPTION_SECTION},
    {0},
};

static bool is_opening(const char *name) {
    return text_equal(name, opening[0]) || text_equal(name, opening[1]);
}

/* A stage of such a type's name has that type unless it says otherwise. */
static bool type_publishes(const Loader *loader, const char *name) {
    const ConfigKind *kind = NULL;

    for (size_t i = 0; (kind = loader->kinds.stage(i)); i++)
        if (text_equal(kind->name, name))
            return kind->publishes;
    return false;
}

/* Without "fixers" the repository or the defaults supply them, and their names are unknown until a repair. */
static int auto_check(const Loader *loader, const Member *member, const json_t *stage, const json_t *fixers) {
    SCOPED(strings_release) Strings known = {0};

    if (!member || !fixers)
        return 0;
    FOR_EACH_ITEM (fixer, fixers)
        strings_add(&known, json_get_label(fixer, "name"));
    FOR_EACH_ITEM (name, json_object_get(stage, "auto")) {
        int r = loader_expect_known(loader, member->line, &fixer_names, json_string_value(name), &known);
        if (r < 0)
            return r;
    }
    return 0;
}

/* The type decides which keys are valid, so a misspelt 'type' is looked for among the keys of all types. */
static int type_missing(const Loader *loader, const Member *member) {
    SCOPED(strings_release) Strings keys = {0}, types = {0};
    const ConfigKind *kind = NULL;

    for (const Option *option = stage_options; option->key; option++)
        strings_add(&keys, option->key);
    for (size_t i = 0; (kind = loader->kinds.stage(i)); i++) {
        strings_add(&types, kind->name);
        for (const Option *option = kind->options; option && option->key; option++)
            strings_add(&keys, option->key);
    }
    strings_sort(&keys);
    FOR_EACH_MEMBER (pair, member->value)
        if (loader_expect_known(loader, pair->line, &(Vocabulary){"key", NULL}, pair->key, &keys) < 0)
            return -EINVAL;

    SCOPED(memory_release) char *all = strings_join(&types, ", ");
    return loader_fail(loader, member->line, "the stage '%s' needs the key 'type', one of: %s", member->key, all);
}

static int stage_load(const Loader *loader, const Member *member, const json_t *fixers, json_t *stage) {
    if (is_opening(member->key))
        return loader_fail(loader, member->line, "the stage '%s' is built in and takes no settings", member->key);
    int r = loader_expect_name(loader, member, "stage");
    if (r >= 0)
        r = loader_expect_map(loader, member, "a stage");
    if (r < 0)
        return r;

    const Member *type = node_find(member->value, "type");
    const char *type_name = member->key;
    const ConfigKind *kind = NULL;
    if (!type && !type_publishes(loader, member->key))
        return type_missing(loader, member);
    r = type ? loader_text(loader, type, &type_name) : 0;
    if (r >= 0)
        r = loader_find_kind(loader, (type ?: member)->line, &stage_types, type_name, loader->kinds.stage, &kind);
    if (r < 0)
        return r;

    SCOPED(memory_release) char *what = xformat("the stage '%s'", member->key);
    json_set_text(stage, "name", member->key);
    json_set_text(stage, "type", kind->name);
    json_object_set_new(stage, "auto", json_array());
    r = loader_section(loader, member, &(Section){.what = what, .options = {stage_options, kind->options}}, stage);
    if (kind->unattended && !node_find(member->value, "approve"))
        json_object_set_new(stage, "approve", json_false());
    return r < 0 ? r : auto_check(loader, node_find(member->value, "auto"), stage, fixers);
}

static int stages_load(const Loader *loader, const Member *member, json_t *project, Strings *out_names) {
    int r = loader_expect_map(loader, member, "'stages'");
    if (r < 0)
        return r;
    FOR_EACH_MEMBER (pair, member->value) {
        SCOPED(json_release) json_t *stage = json_object();
        r = stage_load(loader, pair, json_object_get(project, "fixers"), stage);
        if (r < 0)
            return r;
        json_object_set(json_object_get(project, "stages"), pair->key, stage);
        strings_add(out_names, pair->key);
    }
    return 0;
}

static int stage_imply(const Loader *loader, const Member *step, const char *name, json_t *project) {
    json_t *stage = json_object();

    json_object_set_new(json_object_get(project, "stages"), name, stage);
    return stage_load(loader, &(Member){name, step->line, &(Node){.kind = NODE_MAP}}, NULL, stage);
}

static int step_load(const Loader *loader, const Member *step, size_t index, const Strings *stages, json_t *project) {
    json_t *pipeline = json_object_get(json_object_get(project, "pipelines"), step->key);
    const json_t *defined = json_object_get(project, "stages");
    const char *name = NULL;

    int r = loader_text(loader, step, &name);
    if (r < 0)
        return r;
    if (index < COUNT_OF(opening))
        return text_equal(name, opening[index])
                   ? 0
                   : loader_fail(loader, step->line,
                                 "%s: a pipeline starts with sandbox, verify; '%.64s' stands for '%s'", step->key, name,
                                 opening[index]);
    if (is_opening(name) || json_has_string(pipeline, name))
        return loader_fail(loader, step->line, "%s: the stage '%s' is listed twice", step->key, name);
    if (loader_expect_known(loader, step->line, &stage_names, name, stages) < 0)
        return -EINVAL;
    if (!json_object_get(defined, name) && stage_imply(loader, step, name, project) < 0)
        return -EINVAL;
    if (text_equal(step->key, "files") && type_publishes(loader, json_get_text(json_object_get(defined, name), "type")))
        return loader_fail(loader, step->line, "files: the stage '%s' would publish a checkout's uncommitted work",
                           name);
    json_array_append_new(pipeline, json_text(name));
    return 0;
}

static int pipeline_load(const Loader *loader, const Member *member, const Strings *stages, json_t *project) {
    if (member->value->kind == NODE_LIST && member->value->count < COUNT_OF(opening))
        return loader_fail(loader, member->line, "%s: a pipeline starts with sandbox, verify", member->key);

    int r = loader_expect_list(loader, member, COUNT_OF(opening), PIPELINE_LIMIT);
    for (size_t i = 0; r >= 0 && i < member->value->count; i++) {
        Member step = member->value->members[i];
        step.key = member->key;
        r = step_load(loader, &step, i, stages, project);
    }
    return r;
}

int pipelines_load(const Loader *loader, const Node *map, json_t *project) {
    const Member *stages = node_find(map, "stages"), *listed = node_find(map, "pipelines");
    SCOPED(strings_release) Strings names = {0};
    SCOPED(json_release) json_t *pipelines = json_object();

    json_object_set_new(project, "stages", json_object());
    json_object_set(project, "pipelines", pipelines);
    int r = stages ? stages_load(loader, stages, project, &names) : 0;
    const ConfigKind *kind = NULL;
    for (size_t i = 0; (kind = loader->kinds.stage(i)); i++)
        if (kind->publishes && !strings_contain(&names, kind->name))
            strings_add(&names, kind->name);
    if (r >= 0 && listed)
        r = loader_section(loader, listed, &(Section){.what = "'pipelines'", .options = {pipeline_options}}, pipelines);

    for (const Option *option = pipeline_options; r >= 0 && option->key; option++) {
        const Member *member = listed ? node_find(listed->value, option->key) : NULL;
        json_object_set_new(pipelines, option->key, json_array());
        if (member)
            r = pipeline_load(loader, member, &names, project);
    }
    return r;
}
