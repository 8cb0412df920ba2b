#include "cli/mcp/tool.h"

#include "base/allow.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/control.h"
#include "cli/sandbox/sandbox.h"
#include "sandbox/source.h"
#include "sandbox/terms.h"

/* darn's own sandboxes, when it runs as the same user. */
#define WARM_PREFIX "warm-"

/* As darnd last said. A caller who cannot enter the state directory cannot use its sandboxes either. */
static bool may_be_bound(const char *state) {
    SCOPED(json_release) json_t *terms = NULL;
    int r = terms_read(state, TERMS_FILE, &terms, NULL, IGNORE_ERROR("the code decides"));
    return r < 0 ? r != -ENOENT && r != -EACCES && geteuid() != 0 : terms_profile_of(terms, geteuid()) != NULL;
}

int profile_fetch(const Invocation *invocation, const char *name, json_t **ret_profile, Error *err) {
    SCOPED(json_release) json_t *fields = json_pack("{s:o*}", "profile", name ? json_text(name) : NULL), *found = NULL;

    int r = control_call(invocation, "profile", fields, &found, err);
    if (!name && (r == -ECONNREFUSED || r == -EACCES) && !may_be_bound(invocation->state)) {
        *err = (Error){0};
        return 0;
    }
    if (r >= 0 && json_is_object(found))
        *ret_profile = MOVE(found);
    return r;
}

int profile_full_name(const json_t *profile, const char *name, SandboxName *ret_name, Error *err) {
    const char *owner = json_get_label(profile, "name");

    int r = sandbox_name_check("sandbox", name, err);
    if (r < 0)
        return r;
    if (snprintf(ret_name->text, sizeof ret_name->text, "%s%s%s", owner, profile ? "." : "", name) >=
        (int) sizeof ret_name->text)
        return error_set(err, -EINVAL, "'%s' is too long: with '%s.' in front, a name has at most 64 characters", name,
                         owner);
    if (text_after(ret_name->text, WARM_PREFIX))
        return error_set(err, -EINVAL, "names that start with '" WARM_PREFIX "' are darn's own");
    return 0;
}

const char *profile_own_name(const json_t *profile, const json_t *sandbox) {
    const char *name = json_get_label(sandbox, "name"), *owner = json_get_text(profile, "name");

    if (!text_equal(json_get_text(json_object_get(sandbox, "labels"), "profile"), owner) ||
        text_after(name, WARM_PREFIX))
        return NULL;
    return owner ? text_after(text_after(name, owner) ?: "", ".") : name;
}

json_t *profile_sandbox_document(const json_t *profile, const json_t *sandbox) {
    json_t *document = sandbox_document(sandbox);

    json_set_text(document, "name", profile_own_name(profile, sandbox));
    json_object_set(document, "origin", json_object_get(json_object_get(sandbox, "labels"), "origin"));
    return document;
}

bool profile_withholds_routes(const json_t *sandbox) {
    const json_t *labels = json_object_get(sandbox, "labels");
    return json_object_get(json_object_get(labels, "origin"), "incident") && !json_get_bool(labels, "trusted");
}

static ShortText count_text(uint64_t count) {
    ShortText result;
    snprintf(result.text, sizeof result.text, "%" PRIu64, count);
    return result;
}

static ShortText cores_text(uint64_t thousandths) {
    ShortText result;
    snprintf(result.text, sizeof result.text, "%g", (double) thousandths / 1000);
    return result;
}

typedef struct Limit {
    const char *key;
    int (*parse)(const char *text, uint64_t *ret_value, Error *err);
    double scale; /* For an argument that is a number. */
    ShortText (*show)(uint64_t value);
} Limit;

static const Limit limits[] = {
    {"memory", size_parse, 0, size_text},      {"disk", size_parse, 0, size_text}, {"output", size_parse, 0, size_text},
    {"ttl", duration_parse, 0, duration_text}, {"pids", NULL, 1, count_text},      {"cpus", NULL, 1000, cores_text},
};

static int limit_set(const Limit *limit, const json_t *profile, const json_t *given, const json_t *parent, json_t *out,
                     Error *err) {
    uint64_t asked = (uint64_t) (json_number_value(given) * limit->scale + 0.5);
    uint64_t inherited = (uint64_t) json_get_int(parent, limit->key);
    uint64_t most = text_equal(limit->key, "ttl")
                        ? (uint64_t) json_get_int(profile, "ttl_seconds") * USEC_PER_SEC
                        : (uint64_t) json_get_int(json_object_get(profile, "limits"), limit->key);

    if (json_is_string(given) && limit->parse(json_string_value(given), &asked, err) < 0)
        return error_add(err, -EINVAL, "'%s'", limit->key);
    if (given && asked == 0)
        return error_set(err, -EINVAL, "'%s' must be more than 0", limit->key);
    if (most > 0 && asked > most)
        return error_set(err, -EPERM, "'%s' of %s is above the profile's limit of %s", limit->key,
                         limit->show(asked).text, limit->show(most).text);
    if (asked > 0 || (most > 0 && (inherited == 0 || inherited > most)))
        json_set_int(out, limit->key, (int64_t) (asked ?: most));
    return 0;
}

int profile_policy(const json_t *profile, const json_t *arguments, const json_t *parent, json_t *out, Error *err) {
    json_t *network = json_object_get(arguments, "allow") ?: json_object_get(parent ?: profile, "network");

    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        int r = limit_set(&limits[i], profile, json_object_get(arguments, limits[i].key), parent, out, err);
        if (r < 0)
            return r;
    }
    FOR_EACH_ITEM (entry, network)
        if (allow_check(json_string_value(entry), err) < 0)
            return error_add(err, -EINVAL, "'allow'");
    if (text_equal(json_get_text(profile, "runtime"), "runsc"))
        json_set_text(out, "runtime", "runsc");
    if (network || (profile && !parent))
        json_object_set_new(out, "network", json_deep_copy(network) ?: json_array());
    return profile_network_check(profile, network, err);
}

int profile_network_check(const json_t *profile, const json_t *network, Error *err) {
    const json_t *allowed = json_object_get(profile, "network");

    FOR_EACH_ITEM (entry, profile ? network : NULL) {
        SCOPED(json_release) json_t *one = json_pack("[O]", entry);
        if (allow_check_narrower(allowed, one, IGNORE_ERROR("worded below")) >= 0)
            continue;
        SCOPED(renderer_release) Renderer words = {0};
        const char *list = render_list(&words, allowed);
        return error_set(err, -EPERM, "the profile does not allow '%s': give 'allow' a part of its hosts (%s)",
                         json_string_value(entry), *list ? list : "it has none");
    }
    return 0;
}

int profile_folder_check(const json_t *profile, const char *folder, Error *err) {
    const json_t *folders = json_object_get(profile, "folders");

    if (!profile || source_is_within(folder, folders))
        return 0;
    SCOPED(renderer_release) Renderer words = {0};
    const char *list = render_list(&words, folders);
    return error_set(err, -EPERM, "'%.300s' is no folder within the profile's (%s)", folder,
                     *list ? list : "it has none");
}
