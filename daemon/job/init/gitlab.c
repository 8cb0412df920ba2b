/* Reads .gitlab-ci.yml. */
#include "base/text.h"
#include "job/init/ci.h"

/* GitLab's own limit on nesting is 11. The effort bounds a job whose parents or references fan out. */
enum { JOB_LIMIT = 500, DEPTH_LIMIT = 11, EFFORT_LIMIT = 1000, VARIABLE_LIMIT = 200 };
#define REFERENCE "!reference"

typedef struct Resolver {
    const json_t *file;
    size_t effort;
} Resolver;

/* The parser takes no tags, so `!reference [a, b]` becomes the list ['!reference', a, b]. */
static void references_untag(const Buffer *text, Buffer *out) {
    const char *at = buffer_text(text), *end = at + text->size;

    for (const char *tag = NULL; (tag = memmem(at, (size_t) (end - at), REFERENCE " [", strlen(REFERENCE " [")));) {
        buffer_append(out, at, (size_t) (tag - at));
        buffer_puts(out, "['" REFERENCE "', ");
        at = tag + strlen(REFERENCE " [");
    }
    buffer_append(out, at, (size_t) (end - at));
}

/* Mappings merge, and all else is replaced. Values are shared with the file, so no mapping is changed in place. */
static void merge(json_t *into, const json_t *from) {
    FOR_EACH_PAIR (key, value, from) {
        json_t *old = json_object_get(into, key);
        json_t *both = json_is_object(old) && json_is_object(value) ? json_copy(old) : NULL;
        if (both)
            json_object_update(both, value);
        json_object_set_new(into, key, both ?: json_incref(value));
    }
}

/* These two return false if a name is not in this file, or the nesting has no end. */
static bool job_resolve(Resolver *resolver, const char *name, unsigned depth, json_t *out) {
    const json_t *job = name ? json_object_get(resolver->file, name) : NULL, *parents = json_object_get(job, "extends");

    if (!json_is_object(job) || depth > DEPTH_LIMIT || ++resolver->effort > EFFORT_LIMIT)
        return false;
    if (json_is_string(parents) && !job_resolve(resolver, json_string_value(parents), depth + 1, out))
        return false;
    FOR_EACH_ITEM (parent, parents)
        if (!job_resolve(resolver, json_string_value(parent), depth + 1, out))
            return false;
    merge(out, job);
    return true;
}

static bool scripts_collect(Resolver *resolver, const json_t *value, unsigned depth, Strings *out) {
    if (depth > DEPTH_LIMIT || ++resolver->effort > EFFORT_LIMIT || json_is_object(value))
        return false;
    if (json_is_string(value))
        strings_add(out, json_string_value(value));
    if (text_equal(json_string_value(json_array_get(value, 0)), REFERENCE)) {
        SCOPED(json_release) json_t *job = json_object();
        const json_t *target = job;
        if (!job_resolve(resolver, json_string_value(json_array_get(value, 1)), 0, job))
            return false;
        for (size_t i = 2; i < json_array_size(value); i++)
            target = json_object_get(target, json_string_value(json_array_get(value, i)) ?: "");
        return target && scripts_collect(resolver, target, depth + 1, out);
    }
    FOR_EACH_ITEM (item, value)
        if (!scripts_collect(resolver, item, depth + 1, out))
            return false;
    return true;
}

static bool inherits(const json_t *job, const char *kind, const char *key) {
    const json_t *rule = json_object_get(json_object_get(job, "inherit"), kind);
    return json_is_array(rule) ? json_has_string(rule, key) : !text_equal(json_string_value(rule), "false");
}

static const json_t *setting_of(const json_t *file, const json_t *job, const char *key) {
    const json_t *shared = json_object_get(json_object_get(file, "default"), key) ?: json_object_get(file, key);
    return json_object_get(job, key) ?: inherits(job, "default", key) ? shared : NULL;
}

static bool only_for_tags(const json_t *job) {
    const json_t *only = json_object_get(job, "only"), *rules = json_object_get(job, "rules");
    const json_t *rule = json_array_size(rules) == 1 ? json_array_get(rules, 0) : NULL;
    const char *condition = json_get_label(rule, "if");

    return (json_array_size(only) == 1 && json_has_string(only, "tags")) ||
           (text_after(condition, "$CI_COMMIT_TAG") && !strstr(condition, "null") && !json_object_get(rule, "when"));
}

static const char *obstacle_of(const json_t *file, const char *name, const json_t *job) {
    SCOPED(memory_release) char *tags = json_dumps(setting_of(file, job, "tags"), JSON_ENCODE_ANY);
    const char *when = json_get_text(job, "when") ?: "on_success";

    if (ci_names_delivery(name) || ci_names_delivery(json_get_text(job, "stage")) || only_for_tags(job) ||
        json_object_get(job, "environment") || json_object_get(job, "release"))
        return "deploys or publishes";
    if (json_object_get(job, "trigger"))
        return "starts another pipeline";
    if (json_object_get(job, "secrets") || json_object_get(job, "id_tokens"))
        return "uses a secret";
    if (ci_names_other_system(tags) || ci_names_other_system(name))
        return "runs on Windows or macOS";
    if (json_array_size(setting_of(file, job, "services")) > 0)
        return "needs `services:` from images; write them as darn's own `services:`";
    if (!text_equal(when, "on_success") && !text_equal(when, "always"))
        return "does not run by itself when all goes well";
    return text_equal(json_get_text(job, "allow_failure"), "true") ? "may fail in CI" : NULL;
}

/* GitLab expands $NAME in a value, and nothing else. */
static char *export_of(const char *name, const char *value) {
    SCOPED(buffer_release) Buffer quoted = {0};

    for (const char *at = value; *at; at++) {
        bool doubled = text_after(at, "$$");
        if (strchr("\"`\\", *at) || doubled || text_after(at, "$("))
            buffer_puts(&quoted, "\\");
        buffer_append(&quoted, at, 1);
        at += doubled;
    }
    return xformat("export %s=\"%s\"", name, buffer_text(&quoted));
}

/* Literal values go to 'env', and those that name other variables to 'prelude'. False if one is a secret. */
static bool variables_read(const Place *place, const json_t *file, const json_t *job, json_t *env, Strings *prelude) {
    SCOPED(json_release) json_t *all = json_object();
    json_t *matrix = json_array_get(json_object_get(json_object_get(job, "parallel"), "matrix"), 0);

    FOR_EACH_PAIR (name, value, json_object_get(file, "variables"))
        if (inherits(job, "variables", name))
            json_object_set(all, name, value);
    json_object_update(all, json_object_get(job, "variables"));
    json_object_update(all, matrix);
    if (matrix)
        place_note(place, "of the matrix of '%.100s', only the first combination is taken", place->job);

    FOR_EACH_PAIR (name, value, all) {
        const char *text = json_string_value(json_array_get(value, 0) ?: json_object_get(value, "value") ?: value) ?: "";
        SCOPED(memory_release) char *missing = script_ci_variable(text, all);
        if (ci_mentions(missing, "token|secret|password|key"))
            return false;
        if (missing || !ci_is_variable(name) || text_equal(text, REFERENCE) ||
            json_object_size(env) + prelude->count >= VARIABLE_LIMIT)
            place_note(place, "the variable %.64s is left out: `%.80s` is not known here", name, text);
        else if (strchr(text, '$'))
            strings_adopt(prelude, export_of(name, text));
        else
            json_set_text(env, name, text);
    }
    return true;
}

static void job_read(const Place *place, const json_t *file) {
    SCOPED(json_release) json_t *job = json_object(), *env = json_object();
    SCOPED(ci_session_release) CiSession session = {.pipefail = true};
    Resolver resolver = {.file = file};

    bool whole = job_resolve(&resolver, place->job, 0, job) &&
                 scripts_collect(&resolver, setting_of(file, job, "before_script"), 0, &session.scripts) &&
                 scripts_collect(&resolver, json_object_get(job, "script"), 0, &session.scripts);
    const char *obstacle = whole ? obstacle_of(file, place->job, job)
                                 : "extends or refers to what is not in this file, is malformed, or nests too deeply";
    if (!obstacle && !variables_read(place, file, job, env, &session.prelude))
        obstacle = "uses a secret";
    if (obstacle) {
        place_note(place, "the job '%.100s' is left out: it %s", place->job, obstacle);
        return;
    }
    const json_t *image = setting_of(file, job, "image");
    if (image && !json_is_null(image))
        place_note(place, "`image: %.100s` is not used; the sandbox has the host's tools, or a `rootfs`",
                   json_string_value(image) ?: json_get_label(image, "name"));
    if (json_array_size(json_object_get(job, "needs")) > 0 || json_array_size(json_object_get(job, "dependencies")) > 0)
        place_note(place, "the job '%.100s' gets no artifacts from the jobs that it needs", place->job);
    ci_job_add(place, place->job, env, &session, 1);
}

void draft_gitlab(json_t *draft, const char *file, const Buffer *text) {
    static const char *const keywords[] = {"default",  "stages", "variables",     "workflow",     "image",
                                           "services", "cache",  "before_script", "after_script", NULL};
    const Place whole = {.draft = draft, .file = file};
    SCOPED(buffer_release) Buffer untagged = {0};
    SCOPED(document_release) Document document = {0};

    references_untag(text, &untagged);
    SCOPED(json_release) json_t *pipeline = ci_parse(&whole, &untagged, &document);
    if (json_object_size(pipeline) > JOB_LIMIT)
        place_note(&whole, "not read: it has more than %d jobs", JOB_LIMIT);
    if (!pipeline || json_object_size(pipeline) > JOB_LIMIT)
        return;
    FOR_EACH_MEMBER (member, document.root) {
        if (text_equal(member->key, "include"))
            place_note(&(Place){draft, file, member->line, NULL}, "`include:` is not followed");
        else if (member->key[0] != '.' && !text_is_listed(member->key, keywords) && member->value->kind == NODE_MAP)
            job_read(&(Place){draft, file, member->line, member->key}, pipeline);
    }
}
