#include "config/project.h"

#include "base/fields.h"
#include "config/loader.h"

static const Field check_fields[] = {
    FIELD_LABEL(Check, name), FIELD_LABEL(Check, run),  FIELD(Check, rootfs),
    FIELD(Check, env),        FIELD(Check, ci_job),     FIELD(Check, reports),
    FIELD(Check, repeat),     FIELD(Check, only_tests), {0},
};

#define KEY(member) FIELD(Project, member)
#define LABEL(member) FIELD_LABEL(Project, member)
#define DURATION(member) FIELD_AS(Project, member##_usec, #member)

/* clang-format off */
static const Field project_fields[] = {
    LABEL(name), LABEL(remote), LABEL(branch), LABEL(ref),
    KEY(ssh_key_file), KEY(ssh_known_hosts), KEY(git_crypt_key_file), KEY(leave_out),
    KEY(forge.type), KEY(forge.url), KEY(forge.api_url), KEY(forge.repo), KEY(forge.token_file), KEY(forge.app_id),
    KEY(forge.app_key_file), KEY(forge.ca_file), KEY(forge.label), DURATION(forge.poll), KEY(forge.status),
    KEY(forge.comment_stages),
    KEY(hooks), DURATION(poll), KEY(poll_check), KEY(nightly), KEY(watch.path), DURATION(watch.idle),
    LABEL(setup), KEY(repeat), KEY(known_failures), KEY(services), KEY(fixers), KEY(default_fixers), KEY(detected),
    KEY(uses_jobs), KEY(job_choice), KEY(job), KEY(offline), KEY(as_of), KEY(images),
    DURATION(timeout), KEY(rootfs), KEY(runtime.trusted), KEY(runtime.untrusted), KEY(env), KEY(limits), KEY(network),
    KEY(implied_network), KEY(registries),
    KEY(routes), KEY(untrusted_routes), KEY(expose), KEY(include), KEY(models),
    KEY(protect), KEY(allow), KEY(generated),
    KEY(pipelines), KEY(stages), KEY(active), KEY(daily.incidents), KEY(daily.promotions),
    KEY(stale.commits), DURATION(stale.age), KEY(stale.overlap), KEY(stale.environment),
    {0},
};
/* clang-format on */

static Project *project_adopt(json_t *json) {
    Project *project = xalloc(sizeof *project);
    const json_t *checks = json_object_get(json, "checks");

    project->json = json;
    fields_read(project_fields, json, project);
    project->checks = xalloc((json_array_size(checks) + 1) * sizeof(Check));
    FOR_EACH_ITEM (check, checks)
        fields_read(check_fields, check, &project->checks[project->check_count++]);
    return project;
}

Project *project_new(const json_t *json) {
    return project_adopt(json_is_object(json) ? json_deep_copy(json) : json_object());
}

Project *project_with(const Project *project, json_t *changes) {
    json_t *json = json_deep_copy(project->json);

    FOR_EACH_PAIR (key, value, changes)
        if (json_is_null(value))
            json_object_del(json, key);
        else
            json_object_set_new(json, key, json_deep_copy(value));
    json_decref(changes);
    return project_adopt(json);
}

void project_free(Project *project) {
    json_decref(project->json);
    free(project->checks);
    free(project);
}

void project_update(Project **project, json_t *changes) {
    Project *updated = project_with(*project, changes);

    project_free(*project);
    *project = updated;
}

/* The keys that the loader and recipe_resolve() add. */
static const Option derived_options[] = {
    {.key = "name", .use = OPTION_TO_SANDBOXES | OPTION_NO_VERDICT},
    {.key = "ref", .use = OPTION_TO_WORKER},
    {.key = "models", .use = OPTION_NO_VERDICT},
    {.key = "default_fixers", .use = OPTION_TO_WORKER | OPTION_NO_VERDICT},
    {.key = "detected", .use = OPTION_TO_WORKER | OPTION_NO_VERDICT},
    {.key = "uses_jobs", .use = OPTION_TO_SANDBOXES},
    {.key = "job_choice", .use = OPTION_TO_SANDBOXES | OPTION_NO_VERDICT},
    {0},
};

static unsigned use_of(const char *key) {
    const Option *tables[] = {project_options, recipe_options, derived_options};

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const Option *option = tables[i]; option->key; option++)
            if (strcmp(option->key, key) == 0)
                return option->use;
    return 0;
}

static json_t *keys_select(const Project *project, OptionUse use, bool with) {
    json_t *selected = json_object();

    FOR_EACH_PAIR (key, value, project->json)
        if (((use_of(key) & use) != 0) == with)
            json_object_set(selected, key, value);
    return selected;
}

json_t *project_share(const Project *project, OptionUse receiver) {
    return keys_select(project, receiver, true);
}

json_t *project_rules(const Project *project) {
    return keys_select(project, OPTION_NO_VERDICT, false);
}

json_t *checks_of_command(const char *command) {
    return json_pack("{s:[{s:s, s:s}]}", "checks", "name", "check", "run", command);
}

bool project_is_last_check(const Project *project, const char *name) {
    return project->check_count > 0 && strcmp(project->checks[project->check_count - 1].name, name) == 0;
}
