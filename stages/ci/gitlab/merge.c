#include "stages/ci/gitlab/merge.h"

#include <fnmatch.h>

#include "base/text.h"
#include "stages/ci/gitlab/rules.h"
#include "stages/common/pattern.h"

/* GitLab's own limits. */
enum { INCLUDE_LIMIT = 150, DEPTH_LIMIT = 11 };

void pipeline_release(Pipeline *pipeline) {
    json_release(&pipeline->config);
    json_release(&pipeline->places);
}

/* Mappings merge, and all else is replaced. Values are shared with the files, so only 'into' is changed in place. */
static void merge(json_t *into, const json_t *from) {
    FOR_EACH_PAIR (key, value, from) {
        json_t *old = json_object_get(into, key);
        json_t *both = json_is_object(old) && json_is_object(value) && !json_object_get(value, "!reference")
                           ? json_copy(old)
                           : NULL;
        if (both)
            merge(both, value);
        json_object_set_new(into, key, both ?: json_incref(value));
    }
}

/* Fills in $[[ inputs.NAME ]]. */
static json_t *text_interpolate(const char *text, const json_t *inputs) {
    SCOPED(buffer_release) Buffer out = {0};
    Match match;

    for (const char *start = text, *opening; out.size < 1 << 20 && (opening = strstr(text, "$[["));) {
        SCOPED(memory_release) char *rest = xstrndup(opening, strnlen(opening, 200));
        bool found = MATCHES("^\\$\\[\\[ *+inputs\\.([\\w-]++)[^\\]]*+\\]\\]", rest, &match);
        json_t *value = found ? json_object_get(inputs, match.group[1]) : NULL;
        SCOPED(memory_release) char *piece = value ? value_text(value) : xstrdup("$[[");

        buffer_append(&out, text, (size_t) (opening - text));
        text = opening + strlen(value ? match.group[0] : piece);
        if (value && opening == start && !*text)
            return json_incref(value);
        buffer_puts(&out, piece);
    }
    buffer_puts(&out, text);
    return json_text(buffer_text(&out));
}

static json_t *interpolate(const json_t *value, const json_t *inputs) {
    if (json_is_string(value))
        return text_interpolate(json_string_value(value), inputs);
    json_t *copy = json_is_array(value)    ? json_array()
                   : json_is_object(value) ? json_object()
                                           : json_incref((json_t *) value);
    FOR_EACH_ITEM (item, value)
        json_array_append_new(copy, interpolate(item, inputs));
    FOR_EACH_PAIR (key, member, value) {
        SCOPED(json_release) json_t *name = text_interpolate(key, inputs);
        json_object_set_new(copy, json_string_value(name) ?: key, interpolate(member, inputs));
    }
    return copy;
}

static int file_merge(Pipeline *pipeline, const char *path, const json_t *given, Error *err);

static int include_follow(Pipeline *pipeline, const char *path, const json_t *include, Error *err) {
    const char *written = json_string_value(include) ?: json_get_text(include, "local");
    const json_t *rules = json_object_get(include, "rules"), *rule = NULL;
    int64_t line = reader_line(pipeline->reader, include) ?: 1;

    int r = rules ? rules_choose(pipeline->reader, rules, pipeline->variables, &rule, err) : 0;
    if (r < 0 || (rules && (!rule || text_equal(json_get_text(rule, "when"), "never"))))
        return r;
    if (!written || strstr(written, "://")) {
        const char *template = json_get_text(include, "template");
        const char *other = written ?: template ?: json_get_text(include, "remote") ?: json_get_text(include, "project") ?: json_get_label(include, "component");
        json_t *job = job_add(pipeline->reader, path, line, "", other, "include");
        if (ci_text_is("scanner_template", template))
            job_set_aside(job, CI_JOB_UNRELATED, "it is a service of the forge (%.200s)", template);
        else
            job_set_aside(job, CI_JOB_UNSUPPORTED, "%.200s is not a file of the repository", other);
        return 0;
    }
    SCOPED(memory_release) char *expanded = variables_expand(pipeline->variables, written);
    const char *local = text_after(expanded, "./") ?: text_after(expanded, "/") ?: expanded;
    if (!strchr(local, '*'))
        return file_merge(pipeline, local, json_object_get(include, "inputs"), err);
    FOR_EACH_STRING (file, reader_paths(pipeline->reader))
        if (r >= 0 && fnmatch(local, file, strstr(local, "**") ? 0 : FNM_PATHNAME) == 0)
            r = file_merge(pipeline, file, json_object_get(include, "inputs"), err);
    return r;
}

static int file_merge(Pipeline *pipeline, const char *path, const json_t *given, Error *err) {
    SCOPED(json_release) json_t *inputs = json_object();
    const json_t *file = NULL;

    if (++pipeline->includes > INCLUDE_LIMIT)
        return error_set(err, -ELOOP, "%s:1: more than %d files are included", path, INCLUDE_LIMIT);
    int r = reader_file(pipeline->reader, path, false, &file, err);
    if (r < 0)
        return r;
    FOR_EACH_PAIR (name, input,
                   json_object_get(json_object_get(json_object_get(file, "darn:header"), "spec"), "inputs"))
        json_object_set(inputs, name, json_object_get(given, name) ?: json_object_get(input, "default"));

    SCOPED(json_release)
    json_t *own = json_object_size(inputs) > 0 ? interpolate(file, inputs) : json_copy((json_t *) file);
    json_t *written = json_object_get(own, "include");
    SCOPED(json_release) json_t *includes = json_is_array(written) ? json_incref(written) : json_pack("[O*]", written);
    FOR_EACH_ITEM (include, includes) {
        r = include_follow(pipeline, path, include, err);
        if (r < 0)
            return MATCHES("^[^:]+\\.ya?ml:\\d++: ", err->message, NULL)
                       ? r
                       : error_add(err, r, "%s:%d", path, (int) (reader_line(pipeline->reader, include) ?: 1));
    }
    json_object_del(own, "include");
    json_object_del(own, "darn:header");
    FOR_EACH_PAIR (key, value, own)
        json_object_set_new(pipeline->places, key,
                            json_pack("{s:o, s:I}", "file", json_text(path), "line",
                                      (json_int_t) (reader_line(pipeline->reader, json_object_get(file, key)) ?: 1)));
    merge(pipeline->config, own);
    return 0;
}

int pipeline_load(Pipeline *pipeline, const char *path, Error *err) {
    pipeline->config = json_object();
    pipeline->places = json_object();
    return file_merge(pipeline, path, NULL, err);
}

static int extends_merge(Pipeline *pipeline, const char *key, unsigned depth, json_t *out, Error *err) {
    const json_t *own = json_object_get(pipeline->config, key);
    json_t *written = json_object_get(own, "extends");
    SCOPED(json_release) json_t *parents = json_is_array(written) ? json_incref(written) : json_pack("[O*]", written);

    if (!json_is_object(own))
        return error_set(err, -ENOENT, "it builds on '%.100s', which is in none of the repository's files", key);
    if (depth > DEPTH_LIMIT)
        return error_set(err, -ELOOP, "`extends` nests more than %d deep", DEPTH_LIMIT);
    int r = reader_spend(pipeline->reader, err);
    FOR_EACH_ITEM (parent, parents)
        if (r >= 0)
            r = extends_merge(pipeline, json_string_value(parent) ?: "", depth + 1, out, err);
    merge(out, own);
    return r;
}

/* Lists within lists are flattened, as GitLab does for scripts and rules. */
static int references_follow(Pipeline *pipeline, const json_t *value, unsigned depth, json_t **ret_value, Error *err) {
    const json_t *path = json_object_get(value, "!reference");
    SCOPED(json_release)
    json_t *copy = json_is_array(value)    ? json_array()
                   : json_is_object(value) ? json_object()
                                           : json_incref((json_t *) value);
    int r = depth > 0 ? reader_spend(pipeline->reader, err) : 0;

    if (path) {
        const char *key = json_string_value(json_array_get(path, 0)) ?: "";
        const json_t *target = copy;
        if (r < 0 || (r = extends_merge(pipeline, key, depth, copy, err)) < 0)
            return r;
        for (size_t i = 1; i < json_array_size(path); i++)
            target = json_object_get(target, json_string_value(json_array_get(path, i)) ?: "");
        return target ? references_follow(pipeline, target, depth + 1, ret_value, err)
                      : error_set(err, -ENOENT, "a `!reference` names a key that '%.100s' lacks", key);
    }
    FOR_EACH_ITEM (item, value) {
        SCOPED(json_release) json_t *inner = NULL;
        if (r >= 0 && (r = references_follow(pipeline, item, depth, &inner, err)) >= 0)
            (void) (json_is_array(inner) ? json_array_extend(copy, inner) : json_array_append(copy, inner));
    }
    FOR_EACH_PAIR (key, member, value) {
        json_t *inner = NULL;
        if (r >= 0 && (r = references_follow(pipeline, member, depth, &inner, err)) >= 0)
            json_object_set_new(copy, key, inner);
    }
    if (r >= 0)
        *ret_value = MOVE(copy);
    return r;
}

int pipeline_resolve(Pipeline *pipeline, const char *key, json_t **ret_value, Error *err) {
    const json_t *own = json_object_get(pipeline->config, key);
    SCOPED(json_release) json_t *merged = json_is_object(own) ? json_object() : NULL;

    int r = merged ? extends_merge(pipeline, key, 0, merged, err) : 0;
    return r < 0 ? r : references_follow(pipeline, merged ?: own, 0, ret_value, err);
}
