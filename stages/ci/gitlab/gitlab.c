/* Reads the jobs of .gitlab-ci.yml. */
#include "base/fs.h"
#include "base/ref.h"
#include "base/text.h"
#include "stages/ci/gitlab/merge.h"
#include "stages/ci/gitlab/rules.h"
#include "stages/ci/matrix.h"
#include "stages/common/pattern.h"

typedef struct Gitlab {
    Pipeline pipeline;
    json_t *predefined;
    json_t *top;      /* The keys that are no jobs, resolved. */
    json_t *triggers; /* The variables of each pipeline that the commit can start. */
    json_t *read;     /* By name: {"definition", "stage", "entries"} */
} Gitlab;

static void gitlab_release(Gitlab *gitlab) {
    pipeline_release(&gitlab->pipeline);
    json_release(&gitlab->predefined);
    json_release(&gitlab->top);
    json_release(&gitlab->read);
    json_release(&gitlab->triggers);
}

static json_t *predefined_of(const CiSource *source, bool for_pull) {
    const json_t *pull = json_object_get(source->choice, "pull");
    const char *branch = text_after(source->ref ?: "", REF_BRANCH_PREFIX) ?: "main";
    const char *trunk = *source->default_branch ? source->default_branch : branch,
               *path = source->repository ?: path_name(source->root);
    SCOPED(memory_release) char *sha = xstrndup(source->commit->hex, 8), *slug = xstrdup(branch);
    SCOPED(memory_release) char *number = xformat("%d", (int) json_get_int(pull, "number") ?: 1);
    json_t *variables = json_object();

    for (char *at = slug; *at; at++)
        *at = *at >= 'A' && *at <= 'Z'                              ? (char) (*at | 0x20)
              : strchr("abcdefghijklmnopqrstuvwxyz0123456789", *at) ? *at
                                                                    : '-';
    /* clang-format off */
    const char *const texts[][2] = {
        {"CI", "true"}, {"GITLAB_CI", "true"}, {"CI_PROJECT_DIR", source->root}, {"CI_PROJECT_PATH", path},
        {"CI_PROJECT_NAME", path_name(path)}, {"CI_COMMIT_SHA", source->commit->hex}, {"CI_COMMIT_SHORT_SHA", sha},
        {"CI_COMMIT_BEFORE_SHA", source->base}, {"CI_COMMIT_REF_NAME", branch}, {"CI_COMMIT_REF_SLUG", slug},
        {"CI_COMMIT_MESSAGE", ""}, {"CI_DEFAULT_BRANCH", trunk}, {"CI_PIPELINE_ID", "1"}, {"CI_PIPELINE_IID", "1"},
        {"CI_JOB_ID", "1"}, {"CI_PIPELINE_SOURCE", for_pull ? "merge_request_event" : "push"},
        {"CI_COMMIT_BRANCH", for_pull ? NULL : branch},
        {"CI_MERGE_REQUEST_ID", for_pull ? number : NULL}, {"CI_MERGE_REQUEST_IID", for_pull ? number : NULL},
        {"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", for_pull ? branch : NULL},
        {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME", for_pull ? json_get_text(pull, "base_ref") ?: trunk : NULL},
        {"CI_MERGE_REQUEST_DIFF_BASE_SHA", for_pull ? source->base : NULL},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i][1])
            json_set_text(variables, texts[i][0], texts[i][1]);
    return variables;
}

static int triggers_find(Gitlab *gitlab, Error *err) {
    CiReader *reader = gitlab->pipeline.reader;
    const json_t *rules = json_object_get(json_object_get(gitlab->top, "workflow"), "rules"), *rule = NULL;

    for (int i = 0; i < 2; i++) {
        bool for_pull = (i == 0) == (json_object_get(reader->source->choice, "pull") != NULL);
        SCOPED(json_release) json_t *variables = predefined_of(reader->source, for_pull), *all = json_copy(variables);

        variables_add(all, json_object_get(gitlab->top, "variables"));
        int r = rules_choose(reader, rules, all, &rule, err);
        if (r < 0)
            return r;
        variables_add(variables, json_object_get(rule, "variables"));
        if (!rules || (rule && !text_equal(json_get_text(rule, "when"), "never")))
            json_array_append(gitlab->triggers, variables);
    }
    return 0;
}

static bool inherits(const json_t *definition, const char *kind, const char *key) {
    const json_t *rule = json_object_get(json_object_get(definition, "inherit"), kind);
    return json_is_array(rule) ? json_has_string(rule, key) : !json_is_false(rule);
}

static json_t *setting_of(const Gitlab *gitlab, const json_t *definition, const char *key) {
    json_t *shared = json_object_get(json_object_get(gitlab->top, "default"), key) ?: json_object_get(gitlab->top, key);
    return json_object_get(definition, key) ?: inherits(definition, "default", key) ? shared : NULL;
}

/* Returns 1, with its variables and the rule that admits it, if the job is in the trigger's pipeline. */
static int trigger_admits(const Gitlab *gitlab, const json_t *trigger, const json_t *definition, const json_t *entry,
                          json_t **ret_variables, const json_t **ret_rule, Error *err) {
    const json_t *rules = json_object_get(definition, "rules"), *only = json_object_get(definition, "only");
    const json_t *except = json_object_get(definition, "except");
    SCOPED(json_release) json_t *variables = json_copy((json_t *) trigger), *written = json_object();

    FOR_EACH_PAIR (name, value, json_object_get(gitlab->top, "variables"))
        if (inherits(definition, "variables", name) && !json_object_get(trigger, name))
            json_object_set(written, name, value);
    json_object_update(written, json_object_get(definition, "variables"));
    json_object_update(written, (json_t *) entry);
    variables_add(variables, written);

    int r = rules_choose(gitlab->pipeline.reader, rules, variables, ret_rule, err);
    if (r < 0 || (rules && (!*ret_rule || text_equal(json_get_text(*ret_rule, "when"), "never"))))
        return r;
    if (only && (r = filter_fits(only, variables, err)) <= 0)
        return r;
    if (except && !json_object_get(except, "changes") && (r = filter_fits(except, variables, err)) != 0)
        return r < 0 ? r : 0;
    variables_add(variables, json_object_get(*ret_rule, "variables"));
    *ret_variables = MOVE(variables);
    return 1;
}

static json_t *step_of(const json_t *job, const char *name, const char *script, StepKind kind) {
    static Pattern braces = {.source = "\\$\\{\\{", .spans_lines = true};
    SCOPED(memory_release) char *run = xformat("set -e\n(set -o pipefail) 2>/dev/null && set -o pipefail\n%s", script);

    pattern_replace(&braces, "$${{ '$${{' }}", &run);
    return json_pack("{s:s, s:O, s:O, s:o, s:o, s:i, s:b}", "name", name, "file", json_object_get(job, "file"), "line",
                     json_object_get(job, "line"), "run", json_text(run), "text", json_text(script), "kind", kind,
                     "secret", ci_text_is("secret_variable", script));
}

/* GitLab runs all commands in one shell. Here those that install come first in a shell of their own, and whatever
 * they do to that shell is done again in the second. */
static void commands_divide(json_t *job, const json_t *commands, json_t *steps) {
    SCOPED(buffer_release) Buffer setup = {0}, check = {0};
    bool checking = false, installs = false;

    FOR_EACH_ITEM (item, commands) {
        SCOPED(memory_release) char *command = value_text(item);
        StepKind kind = script_kind(command, NULL);
        bool changes_shell = ci_text_is("changes_shell", command);

        if (kind == STEP_DELIVERS) {
            job_remark(job, "notes", job, "it publishes with `%.60s`, from where on darn leaves it out", command);
            json_object_set_new(job, "delivers", json_true());
            break;
        }
        if (kind == STEP_NEEDS_ENGINE) {
            job_remark(job, "doubts", job, "`%.60s` needs a container engine, which sandboxes lack", command);
            break;
        }
        if (kind == STEP_ASIDE) {
            job_remark(job, "notes", job, "`%.60s` only uploads a report or tunes the kernel, so it is left out",
                       command);
            continue;
        }
        checking |=
            kind == STEP_CHECKS || ci_text_is("background", command) || (kind == STEP_PREPARES && changes_shell);
        installs |= !checking && kind == STEP_PREPARES;
        if (!checking)
            buffer_printf(&setup, "%s\n", command);
        if (checking || changes_shell)
            buffer_printf(&check, "%s\n", command);
    }
    if (setup.size > 0)
        json_array_append_new(steps,
                              step_of(job, "before_script", setup.data, installs ? STEP_PREPARES : STEP_NEUTRAL));
    if (checking)
        json_array_append_new(steps, step_of(job, "script", check.data, STEP_CHECKS));
}

static json_t *image_of(const json_t *written, const json_t *variables) {
    SCOPED(memory_release)
    char *name = variables_expand(variables, json_string_value(written) ?: json_get_label(written, "name"));
    return *name ? image_with_tag(name + (*name == '/')) : NULL;
}

/* A service is known by its image's name, and gets the job's variables. */
static void services_read(const json_t *written, const json_t *variables, json_t *job) {
    static Pattern tag = {.source = "[:@][^/]*$|:\\d+(?=/)"}, slash = {.source = "/"};

    FOR_EACH_ITEM (item, written) {
        json_t *image = image_of(item, variables), *env = json_copy((json_t *) variables);
        SCOPED(memory_release)
        char *name = xstrdup(json_string_value(image) ?: ""), *aliases = xstrdup(json_get_label(item, "alias"));
        SCOPED(strings_release) Strings others = {0};

        pattern_replace(&tag, "", &name);
        pattern_replace(&slash, "-", &name);
        for (char *word, *rest = aliases; (word = strsep(&rest, ", "));)
            if (*word)
                strings_add(&others, word);
        variables_add(env, json_object_get(item, "variables"));
        if (!json_object_get(job, "services"))
            json_object_set_new(job, "services", json_array());
        json_array_append_new(json_object_get(job, "services"),
                              json_pack("{s:o, s:o*, s:o, s:[], s:o, s:O*, s:O*, s:O, s:O}", "name", json_text(name),
                                        "image", image, "env", env, "ports", "aliases", json_from_strings(&others),
                                        "command", json_object_get(item, "command"), "entrypoint",
                                        json_object_get(item, "entrypoint"), "file", json_object_get(job, "file"),
                                        "line", json_object_get(job, "line")));
    }
}

static void script_step_add(const json_t *job, const char *script, const json_t *env, json_t *steps) {
    json_t *step = step_of(job, "artifacts", json_get_label(ci_data(CI_COMMANDS), script), STEP_PREPARES);

    json_object_update_new(step, json_pack("{s:O*, s:s, s:b}", "env", env, "shell", "sh -e {0}", "quiet", true));
    json_array_append_new(steps, step);
}

/* The job's last step, if another may want its files. */
static void artifacts_keep(const json_t *artifacts, const json_t *variables, json_t *job, json_t *steps) {
    SCOPED(json_release) json_t *paths = list_of(json_object_get(artifacts, "paths"));
    SCOPED(json_release) json_t *dotenv = list_of(json_object_get(json_object_get(artifacts, "reports"), "dotenv"));
    SCOPED(json_release) json_t *env = json_object();

    for (int i = 0; i < 2; i++) {
        SCOPED(strings_release) Strings words = {0};
        json_to_strings(i ? dotenv : paths, &words);
        SCOPED(memory_release) char *text = strings_join(&words, "\n"), *expanded = variables_expand(variables, text);
        json_set_text(env, i ? "DARN_DOTENV" : "DARN_PATHS", expanded);
    }
    if (json_array_size(paths) + json_array_size(dotenv) > 0 && json_array_size(steps) > 0) {
        script_step_add(job, "keep_artifacts", env, steps);
        json_object_set_new(job, "has_artifacts", json_true());
    }
}

/* Without `dependencies` or `needs`, a job gets the artifacts of all earlier stages, though it may use none. */
static int producers_add(const Gitlab *gitlab, const json_t *definition, int64_t stage, json_t *job, json_t *steps,
                         Error *err) {
    const json_t *named = json_object_get(definition, "dependencies") ?: json_object_get(definition, "needs");

    FOR_EACH_PAIR (name, other, gitlab->read) {
        const json_t *entries = json_object_get(other, "entries"), *need = json_find(named, "job", name);
        CiJob producer = ci_job_read(json_array_get(entries, 0));
        bool wanted =
            named ? json_has_string(named, name) || (need && !json_is_false(json_object_get(need, "artifacts")))
                  : json_get_int(other, "stage") < stage && producer.cost == 3 && !json_get_bool(other, "tests");
        if (!wanted || !json_get_bool(producer.json, "has_artifacts") || producer.optional)
            continue;
        if (json_array_size(entries) == 1 && producer.role == CI_JOB_CHECK && json_array_size(producer.doubts) == 0 &&
            !producer.services && text_equal(producer.image, json_get_text(job, "image")) &&
            json_dumpb(producer.program, NULL, 0, JSON_COMPACT) < 1 << 20)
            json_array_append_new(steps, job_as_step(producer.json));
        else if (named)
            return error_set(err, -ENOTSUP, "it needs artifacts of the job '%.100s', which darn cannot run before it",
                             name);
        else
            job_remark(job, "notes", job, "it gets no artifacts of the job '%.100s'", name);
    }
    if (json_array_size(steps) > 0)
        script_step_add(job, "take_artifacts", NULL, steps);
    return 0;
}

static int entry_fill(const Gitlab *gitlab, const json_t *definition, const json_t *entry, int64_t stage, json_t *job,
                      Error *err) {
    SCOPED(json_release) json_t *variables = NULL, *steps = json_array();
    const json_t *rule = NULL;
    int r = 0;

    FOR_EACH_ITEM (trigger, gitlab->triggers)
        if (r == 0)
            r = trigger_admits(gitlab, trigger, definition, entry, &variables, &rule, err);
    if (r < 0)
        return r;
    const char *when = json_get_text(rule, "when") ?: json_get_text(definition, "when") ?: "on_success";
    SCOPED(memory_release) char *tags = json_dumps(setting_of(gitlab, definition, "tags"), JSON_ENCODE_ANY);
    if (r == 0 || ci_text_is("other_system", tags)) {
        job_set_aside(job, CI_JOB_UNRELATED,
                      r ? "it runs on Windows or macOS" : "its rules do not hold for a commit or a merge request");
        return 0;
    }
    if (!TEXT_IS_ANY(when, "on_success", "always", "delayed"))
        job_make_optional(job, "it does not start by itself");
    if (json_is_true(json_object_get(rule, "allow_failure") ?: json_object_get(definition, "allow_failure")))
        job_make_optional(job, "it may fail in CI");
    if (json_object_get(definition, "trigger"))
        return error_set(err, -ENOTSUP, "it starts another pipeline");
    if (!json_object_get(definition, "script"))
        return error_set(err, -EINVAL, "the job has no `script`");

    json_object_set(variables, "CI_JOB_NAME", json_object_get(job, "name"));
    json_object_set_new(job, "image", image_of(setting_of(gitlab, definition, "image"), variables));
    json_object_set_new(job, "delivers",
                        json_boolean(json_object_get(definition, "environment") ||
                                     json_object_get(definition, "release") ||
                                     ci_text_is("delivery_name", json_get_text(definition, "stage"))));
    services_read(setting_of(gitlab, definition, "services"), variables, job);
    if ((r = producers_add(gitlab, definition, stage, job, steps, err)) < 0)
        return r;

    SCOPED(json_release) json_t *commands = list_of(setting_of(gitlab, definition, "before_script"));
    SCOPED(json_release) json_t *script = list_of(json_object_get(definition, "script")), *own = json_object();
    json_array_extend(commands, script);
    commands_divide(job, commands, steps);
    artifacts_keep(setting_of(gitlab, definition, "artifacts"), variables, job, steps);
    FOR_EACH_PAIR (name, value, variables)
        if (!text_after(name, "CI_"))
            json_object_set(own, name, value);
    job_finish(
        gitlab->pipeline.reader, job,
        json_pack("{s:{}, s:O, s:O, s:O}", "contexts", "variables", variables, "known_env", own, "steps", steps));
    return 0;
}

/* Gives what matrix_expand() gives. A plain `parallel: N` shares the work out, so here one job does all of it. */
static int entries_list(const json_t *definition, json_t *out, Error *err) {
    const json_t *matrices = json_object_get(json_object_get(definition, "parallel"), "matrix");

    if (json_array_size(matrices) == 0)
        json_array_append_new(out, json_pack("{s:{s:s, s:s}}", "values", "CI_NODE_INDEX", "1", "CI_NODE_TOTAL", "1"));
    FOR_EACH_ITEM (matrix, matrices) {
        SCOPED(json_release) json_t *lists = json_object(), *entries = NULL;
        FOR_EACH_PAIR (name, value, matrix)
            json_object_set_new(lists, name, json_is_array(value) ? json_incref(value) : json_pack("[O]", value));
        int r = matrix_expand(lists, &entries, err);
        if (r < 0)
            return r;
        json_array_extend(out, entries);
        if (json_array_size(out) > MATRIX_LIMIT)
            return error_set(err, -E2BIG, "the matrix has more than %d entries", MATRIX_LIMIT);
    }
    return 0;
}

static json_t *entry_add(const Gitlab *gitlab, const char *key, const json_t *shown) {
    const json_t *place = json_object_get(gitlab->pipeline.places, key);
    SCOPED(strings_release) Strings values = {0};

    json_to_strings(shown, &values);
    SCOPED(memory_release)
    char *list = strings_join(&values, ", "), *name = xformat(*list ? "%s: [%s]" : "%s%s", key, list);
    json_t *job =
        job_add(gitlab->pipeline.reader, json_get_label(place, "file"), json_get_int(place, "line"), "", key, name);
    json_set_text(job, "title", key);
    return job;
}

static void job_read(Gitlab *gitlab, const char *key, const json_t *definition, int64_t stage) {
    SCOPED(json_release) json_t *entries = json_array(), *jobs = json_array();
    Error err = {0};

    int r = entries_list(definition, entries, &err);
    FOR_EACH_ITEM (entry, entries) {
        if (r < 0 || (r = reader_spend(gitlab->pipeline.reader, &err)) < 0)
            break;
        json_t *job = entry_add(gitlab, key, json_object_get(entry, "shown"));
        json_array_append(jobs, job);
        if (entry_fill(gitlab, definition, json_object_get(entry, "values"), stage, job, &err) < 0)
            job_refuse(job, err.message);
    }
    if (r < 0)
        job_refuse(entry_add(gitlab, key, NULL), err.message);
    json_object_set_new(gitlab->read, key,
                        json_pack("{s:I, s:O, s:b}", "stage", (json_int_t) stage, "entries", jobs, "tests",
                                  strstr(json_get_text(definition, "stage") ?: "test", "test") != NULL));
}

static int pipeline_read(Gitlab *gitlab, const char *path, Error *err) {
    static const char *const keywords[] = {"default",  "stages", "variables",     "workflow",     "image",
                                           "services", "cache",  "before_script", "after_script", NULL};
    SCOPED(json_release)
    json_t *definitions = json_object(), *usual = json_pack("[s, s, s]", "build", "test", "deploy");
    SCOPED(json_release) json_t *stages = json_pack("[s]", ".pre");

    int r = pipeline_load(&gitlab->pipeline, path, err);
    FOR_EACH_PAIR (key, value, r < 0 ? NULL : gitlab->pipeline.config) {
        bool is_keyword = text_is_listed(key, keywords);
        json_t *resolved = NULL;
        Error cause = {0};

        if (!is_keyword && (*key == '.' || !json_is_object(value)))
            continue;
        if (pipeline_resolve(&gitlab->pipeline, key, &resolved, &cause) >= 0)
            json_object_set_new(is_keyword ? gitlab->top : definitions, key, resolved);
        else if (is_keyword)
            return error_set(err, -EINVAL, "%s: %s", key, cause.message);
        else
            job_refuse(entry_add(gitlab, key, NULL), cause.message);
    }
    if (r < 0 || (r = triggers_find(gitlab, err)) < 0)
        return r;
    json_array_extend(stages, json_object_get(gitlab->top, "stages") ?: usual);
    json_array_append_new(stages, json_string(".post"));
    FOR_EACH_ITEM (stage, stages)
        FOR_EACH_PAIR (key, definition, definitions) {
            bool is_last = stage_index + 1 == json_array_size(stages);
            if (!json_object_get(gitlab->read, key) &&
                (is_last || text_equal(json_get_text(definition, "stage") ?: "test", json_string_value(stage))))
                job_read(gitlab, key, definition, (int64_t) stage_index);
        }
    return 0;
}

void gitlab_read(CiReader *reader, const char *path) {
    SCOPED(gitlab_release)
    Gitlab gitlab = {.predefined = predefined_of(reader->source, false),
                     .top = json_object(),
                     .triggers = json_array(),
                     .read = json_object()};
    Error err = {0};

    gitlab.pipeline = (Pipeline){reader, .variables = gitlab.predefined};
    if (pipeline_read(&gitlab, path, &err) < 0)
        job_refuse(job_add(reader, path, 1, "", "", path), err.message);
}
