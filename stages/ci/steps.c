#include "stages/ci/steps.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/text.h"
#include "stages/common/pattern.h"
#include "stages/common/shell.h"

enum { DEPTH_LIMIT = 10, STOPPED = 1 };

int contexts_with_env(const json_t *contexts, const json_t *env, json_t **ret_contexts, Error *err) {
    SCOPED(json_release) json_t *known = NULL;

    int r = template_value(&(ExpressionScope){.contexts = contexts}, env, &known, err);
    if (r < 0)
        return r;
    json_t *all = json_copy(json_object_get(contexts, "env")) ?: json_object();
    json_object_update(all, known);
    *ret_contexts = json_copy((json_t *) contexts);
    json_object_set_new(*ret_contexts, "env", all);
    return r;
}

/* Expands a value of the step as far as that can be done now, and counts it towards the step's effect. */
static int step_foresee(json_t *step, const json_t *contexts, const json_t *value, json_t **ret_value, Error *err) {
    int r = template_value(&(ExpressionScope){.contexts = contexts}, value, ret_value, err);

    if (r >= 0)
        json_array_append(json_object_get(step, "effect"), *ret_value);
    if (r == EXPRESSION_UNKNOWN)
        json_object_set_new(step, "partly", json_true());
    return r;
}

/* A step that may fail has no bearing on the verdict. */
static int step_give_up(const StepSource *source, const json_t *step, const char *why) {
    bool matters = !json_is_true(json_object_get(step, "continue-on-error"));

    job_remark(source->job, matters ? "doubts" : "notes", step, "%s", why);
    return matters ? STOPPED : 0;
}

/* The job ends before a step that is none of darn's business. */
static int job_cut(const StepSource *source, const json_t *step, const char *why) {
    job_remark(source->job, "notes", step, "from here on %s, which darn leaves out", why);
    json_set_text(source->job, "cut", why);
    return STOPPED;
}

static int run_read(const StepSource *source, const json_t *written, json_t *step, json_t *out, Error *err) {
    SCOPED(json_release) json_t *known = NULL;

    for (const char *const *key = (const char *[]){"run", "shell", "working-directory", NULL}; *key; key++)
        json_object_set(step, *key, json_object_get(written, *key) ?: json_object_get(source->defaults, *key));
    SCOPED(json_release)
    json_t *parts = json_pack("[O, O?, O?]", json_object_get(step, "run"), json_object_get(step, "shell"),
                              json_object_get(step, "working-directory"));
    int r = step_foresee(step, source->contexts, parts, &known, err);
    if (r < 0)
        return r;

    SCOPED(memory_release)
    char *text = value_text(json_array_get(known, 0)), *shell = value_text(json_array_get(known, 1));
    SCOPED(memory_release) char *name = value_text(json_object_get(step, "name"));
    StepKind kind =
        !*shell || MATCHES("^\\S*\\b(?:ba|z|da)?sh\\b", shell, NULL) ? script_kind(text, name) : STEP_CHECKS;
    if (source->is_data)
        kind = json_get_bool(written, "check") ? STEP_CHECKS : STEP_PREPARES;
    if (!source->is_data && ci_text_is("commits", text))
        json_object_set_new(source->job, "commits", json_true());
    if (kind == STEP_DELIVERS)
        return job_cut(source, step, "it deploys or publishes");
    if (kind == STEP_NEEDS_ENGINE)
        return step_give_up(source, step, "the step needs a container engine, which sandboxes lack");
    if (kind == STEP_ASIDE) {
        job_remark(source->job, "notes", step, "the step only uploads a report or tunes the kernel, so it is left out");
        return 0;
    }
    json_set_text(step, "text", text);
    json_set_int(step, "kind", kind);
    json_object_set(step, "quiet", json_object_get(written, "quiet"));
    json_array_append(out, step);
    return 0;
}

static int tool_read(const StepSource *source, const json_t *written, json_t *step, json_t *out, Error *err) {
    SCOPED(json_release) json_t *known = NULL, *tool = NULL;

    int r = step_foresee(step, source->contexts, written, &known, err);
    if (r == EXPRESSION_UNKNOWN)
        return step_give_up(source, step, "the version that it asks for is known only while the job runs");
    if (r < 0)
        return r;
    SCOPED(memory_release) char *versions = value_text(json_object_get(known, "version"));
    SCOPED(memory_release) char *file = value_text(json_object_get(known, "version-file"));
    SCOPED(strings_release) Strings lines = {0};

    /* Of several, the last comes first on the PATH. */
    strings_split(&lines, versions, strlen(versions), '\n');
    for (size_t i = 0; i == 0 || i < lines.count; i++) {
        json_release(&tool);
        if ((r = tool_step(source->reader, json_get_label(known, "tool"), lines.count ? lines.items[i] : "", file,
                           &tool, err)) < 0)
            return r;
        json_object_update_missing(tool, step);
        json_array_append(out, tool);
    }
    return 0;
}

static const json_t *action_find(const char *name) {
    FOR_EACH_ITEM (action, ci_data(CI_ACTIONS))
        FOR_EACH_ITEM (pattern, json_object_get(action, "names"))
            if (fnmatch(json_string_value(pattern), name, FNM_CASEFOLD) == 0)
                return action;
    return NULL;
}

/* An action that is pinned by its commit usually has its version in a comment. The caller owns the result. */
static json_t *ref_of(const StepSource *source, const char *uses) {
    const char *ref = strchr(uses, '@') ? strchr(uses, '@') + 1 : "";
    SCOPED(buffer_release) Buffer text = {0};
    Match match;

    if (!MATCHES("^[0-9a-f]{40}$", ref, NULL))
        return json_text(ref);
    const char *place = reader_text(source->reader, source->file, &text) ? strstr(buffer_text(&text), ref) : NULL;
    SCOPED(memory_release) char *line = xstrndup(place ?: "", strcspn(place ?: "", "\n"));
    return json_text(MATCHES("#\\s*+(?:tag=)?(v?\\d[\\w.-]*+|stable|beta|nightly)", line, &match) ? match.group[1]
                                                                                                  : "");
}

static int local_action_read(StepSource *inner, const char *uses, json_t *step, const json_t **ret_action, Error *err) {
    SCOPED(memory_release) char *folder = shell_path("", uses);
    int r = -ENOENT;

    for (const char *const *name = (const char *[]){"action.yml", "action.yaml", NULL}; r == -ENOENT && *name; name++) {
        json_object_set_new(step, "action_file", json_sprintf("%s%s%s", folder, *folder ? "/" : "", *name));
        inner->file = json_get_label(step, "action_file");
        r = reader_file(inner->reader, inner->file, true, ret_action, err);
    }
    json_object_set_new(step, "action_path", json_sprintf("%s/%s", inner->reader->source->root, folder));
    return r;
}

/* An action's inputs are text, under names in any case. */
static json_t *inputs_merge(const json_t *action, const json_t *with) {
    json_t *inputs = json_object();

    for (int given = 0; given < 2; given++)
        FOR_EACH_PAIR (key, value, given ? with : json_object_get(action, "inputs")) {
            SCOPED(memory_release) char *name = xstrdup(key);
            SCOPED(memory_release)
            char *text = value_text(json_is_object(value) ? json_object_get(value, "default") : value);
            for (char *letter = name; *letter; letter++)
                *letter = (char) tolower((unsigned char) *letter);
            json_set_text(inputs, name, text);
        }
    return inputs;
}

static int composite_read(StepSource *inner, const json_t *action, const json_t *with, json_t *step, json_t *out,
                          Error *err) {
    SCOPED(json_release) json_t *contexts = json_copy((json_t *) inner->contexts), *known = NULL;
    json_t *inputs = inputs_merge(action, with), *outputs = json_object(), *steps = json_array();
    json_t *github = json_copy(json_object_get(contexts, "github"));

    FOR_EACH_PAIR (name, output, json_object_get(action, "outputs"))
        json_object_set(outputs, name, json_object_get(output, "value") ?: output);
    json_object_update_new(step, json_pack("{s:o, s:o, s:o}", "with", inputs, "outputs", outputs, "steps", steps));
    json_object_set(github, "action_path", json_object_get(step, "action_path"));
    json_object_set(github, "action_ref", json_object_get(step, "action_ref"));
    json_object_set_new(contexts, "github", github);
    int r = step_foresee(step, inner->contexts, inputs, &known, err);
    if (r < 0)
        return r;
    /* An input that is not known yet must not pass for an empty one. */
    FOR_EACH_PAIR (name, value, r == EXPRESSION_UNKNOWN ? inputs : NULL) {
        SCOPED(json_release) json_t *one = NULL;
        if (template_value(&(ExpressionScope){.contexts = inner->contexts}, value, &one, err) == EXPRESSION_UNKNOWN)
            json_object_set_new(known, name, json_pack("{s:b}", EXPRESSION_UNKNOWN_KEY, true));
    }
    FOR_EACH_PAIR (name, value, known) {
        SCOPED(memory_release) char *text = value_text(value);
        if (!json_is_object(value))
            json_object_iter_set_new(known, json_object_key_to_iter(name), json_text(text));
    }
    json_object_set(contexts, "inputs", known);
    inner->contexts = contexts;
    r = steps_read(inner, json_object_get(json_object_get(action, "runs") ?: action, "steps"), steps, err);
    if (json_array_size(steps) > 0 || json_object_size(outputs) > 0)
        json_array_append(out, step);
    return r;
}

/* An output that is wrongly empty could turn off the steps that check. */
static void outputs_check(const StepSource *source, const json_t *action, const json_t *step) {
    const json_t *known = json_object_get(action, "outputs");
    SCOPED(memory_release) char *start = xformat("steps.%s.outputs.", json_get_label(step, "id"));
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(strings_release) Strings uses = {0};

    if (!known || json_object_get(known, "*") || !json_get_text(step, "id") ||
        !reader_text(source->reader, source->file, &text))
        return;
    match_all("steps\\.[\\w-]++\\.outputs\\.[\\w-]++", &text, &uses);
    FOR_EACH_STRING (use, &uses)
        if (text_after(use, start) && !json_object_get(known, text_after(use, start)))
            job_remark(source->job, "doubts", step, "darn does not know the action's output '%.100s'",
                       text_after(use, start));
}

static int action_read(const StepSource *source, const json_t *written, json_t *step, json_t *out, Error *err) {
    const char *uses = json_get_label(written, "uses");
    StepSource inner = {source->reader,   source->job,
                        source->file,     json_get_int(step, "line"),
                        source->contexts, .depth = source->depth + 1};
    const json_t *action = NULL;
    Match match;

    if (inner.depth > DEPTH_LIMIT)
        return error_set(err, -ELOOP, "actions nest more than %d deep", DEPTH_LIMIT);
    if (text_after(uses, "./") || text_equal(uses, ".")) {
        int r = local_action_read(&inner, uses, step, &action, err);
        if (r < 0 && r != -ENOENT)
            return r;
        *err = (Error){0};
        if (!text_equal(json_get_text(json_object_get(action, "runs"), "using"), "composite"))
            action = NULL;
    } else if (MATCHES("^(?:https?://[^/]++/)?([^@]++)", uses, &match)) {
        action = action_find(match.group[1]);
        inner.is_data = true;
        json_object_set_new(step, "action_ref", ref_of(source, uses));
    }
    if (!action) {
        SCOPED(memory_release) char *why = xformat("darn does not know the action %.200s", uses);
        return step_give_up(source, step, why);
    }

    const char *effect = inner.is_data ? json_get_label(action, "effect") : "";
    if (text_equal(effect, "service")) {
        SCOPED(memory_release) char *why = xformat("it calls a service or another system (%.200s)", match.group[1]);
        return job_cut(source, step, why);
    }
    if (text_equal(effect, "delivers"))
        return job_cut(source, step, "it deploys or publishes");
    if (TEXT_IS_ANY(effect, "fixes", "commits", "downloads"))
        json_object_set_new(source->job, effect, json_true());
    if (text_equal(effect, "reports"))
        job_remark(source->job, "notes", step, "%.200s only reports, so it is left out", match.group[1]);
    if (inner.is_data)
        outputs_check(source, action, step);
    if (inner.is_data && json_get_text(action, "note"))
        job_remark(source->job, "notes", step, "%s", json_get_label(action, "note"));
    return composite_read(&inner, action, json_object_get(written, "with"), step, out, err);
}

/* Returns 0 if the step cannot run, 1 if it may. Earlier steps can set any variable, so `env` counts as unknown. */
static int step_may_run(const StepSource *source, const json_t *written, json_t *step, Error *err) {
    SCOPED(json_release) json_t *certain = json_copy((json_t *) source->contexts);
    bool holds = true;

    json_object_del(certain, "env");
    int r = condition_test(&(ExpressionScope){.contexts = certain}, json_object_get(written, "if"), &holds, err);
    if (r == EXPRESSION_UNKNOWN) {
        json_object_set(step, "if", json_object_get(written, "if"));
        json_array_append(json_object_get(step, "effect"), json_object_get(written, "if"));
        json_object_set_new(step, "partly", json_true());
    }
    return r < 0 ? r : holds;
}

static int step_read(const StepSource *source, const json_t *written, json_t *step, json_t *out, Error *err) {
    SCOPED(json_release) json_t *contexts = NULL, *env = NULL;
    StepSource own = *source;

    int r = reader_spend(source->reader, err);
    if (r < 0 || (r = step_may_run(source, written, step, err)) <= 0)
        return r;
    for (const char *const *key = (const char *[]){"id", "name", "env", "continue-on-error", NULL}; *key; key++)
        json_object_set(step, *key, json_object_get(written, *key));
    if ((r = step_foresee(step, source->contexts, json_object_get(written, "env"), &env, err)) < 0 ||
        (r = contexts_with_env(source->contexts, json_object_get(written, "env"), &contexts, err)) < 0)
        return r;
    own.contexts = contexts;

    SCOPED(memory_release) char *all = json_dumps(written, JSON_COMPACT);
    if (all && ci_text_is("secret", all))
        json_object_set_new(step, "secret", json_true());
    if (source->is_data && json_object_get(written, "tool"))
        return tool_read(&own, written, step, out, err);
    if (json_get_text(written, "uses"))
        return action_read(&own, written, step, out, err);
    if (!json_object_get(written, "run"))
        return error_set(err, -EINVAL, "the step has neither `run` nor `uses`");
    return run_read(&own, written, step, out, err);
}

/* A test after the cut, as after a login to a cloud, is part of CI's verdict. */
static void rest_weigh(const StepSource *source, const json_t *steps, size_t first, const json_t *cut) {
    for (size_t i = first; i < json_array_size(steps) && json_get_text(source->job, "cut"); i++)
        if (ci_text_is("plain_test", json_get_text(json_array_get(steps, i), "run")) &&
            !ci_text_is("delivery_name", json_get_text(source->job, "id")))
            job_remark(source->job, "doubts", cut, "it tests after a step where %s",
                       json_get_label(source->job, "cut"));
}

int steps_read(const StepSource *source, const json_t *steps, json_t *out, Error *err) {
    FOR_EACH_ITEM (written, steps) {
        int64_t line = reader_line(source->reader, written) ?: source->line;
        SCOPED(json_release)
        json_t *step =
            json_pack("{s:o, s:I, s:[]}", "file", json_text(source->file), "line", (json_int_t) line, "effect");

        int r = step_read(source, written, step, out, err);
        if (r < 0 && !MATCHES("^[^:]+\\.ya?ml:\\d++: ", err->message, NULL))
            return error_add(err, r, "%s:%d", source->file, (int) line);
        if (r == STOPPED)
            rest_weigh(source, steps, written_index + 1, step);
        if (r != 0)
            return r;
    }
    return 0;
}
