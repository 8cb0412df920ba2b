#include "config/profiles.h"

#include "base/quantity.h"
#include "base/text.h"
#include "config/access.h"

#define MOST_PROFILES 256
#define MOST_FOLDERS 64

const json_t *profile_named(const json_t *config, const char *name) {
    return json_object_get(json_object_get(config, "profiles"), name);
}

const json_t *profile_bound_to(const json_t *config, const char *user) {
    FOR_EACH_PAIR (name, profile, json_object_get(config, "profiles"))
        if (user && json_has_string(json_object_get(profile, "bound"), user))
            return profile;
    return NULL;
}

json_t *profile_narrow_roles(const json_t *profile, const json_t *roles) {
    Role most = text_equal(json_get_text(profile, "access"), "write") ? ROLE_SUBMITTER : ROLE_VIEWER;
    json_t *narrowed = json_object();

    FOR_EACH_ITEM (project, json_object_get(profile, "projects")) {
        Role own = roles_in(roles, json_string_value(project));
        if (own != ROLE_NONE)
            json_set_text(narrowed, json_string_value(project), role_name(own < most ? own : most));
    }
    return narrowed;
}

static int access_check(const json_t *value, Error *err) {
    return choice_check(value, "read", "write", err);
}

static const Option profile_options[] = {
    {.key = "access", .type = OPTION_TEXT, .fallback = "read", .check = access_check},
    {.key = "projects", .type = OPTION_TEXT_LIST},
    {.key = "folders", .type = OPTION_SECTION},
    {.key = "users", .type = OPTION_TEXT_LIST},
    {.key = "bound", .type = OPTION_TEXT_LIST},
    {.key = "network", .type = OPTION_SECTION},
    {.key = "routes", .type = OPTION_SECTION},
    {.key = "runtime", .type = OPTION_SECTION},
    {.key = "limits", .type = OPTION_SECTION},
    {.key = "ttl", .type = OPTION_DURATION, .least = USEC_PER_SEC},
    {.key = "sandboxes", .type = OPTION_INTEGER, .fallback = "16", .least = 1, .most = 1024},
    {.key = "daily", .type = OPTION_SECTION},
    {0},
};

static const Option daily_options[] = {
    {.key = "cpu", .type = OPTION_DURATION, .least = USEC_PER_SEC},
    {.key = "submissions", .type = OPTION_INTEGER, .fallback = "20", .least = 1, .most = 1000},
    {0},
};

static int bindings_check(const Loader *loader, const Member *member, const json_t *profile, const json_t *config) {
    FOR_EACH_ITEM (user, json_object_get(profile, "bound")) {
        const char *name = json_string_value(user);
        const json_t *other = profile_bound_to(config, name);
        if (text_equal(name, "root"))
            return loader_fail(loader, member->line, "bound: no profile can hold root; give the agent its own user");
        if (other)
            return loader_fail(loader, member->line, "bound: '%.64s' is bound to the profile '%s' already", name,
                               json_get_label(other, "name"));
    }
    return 0;
}

static int profile_load(const Loader *loader, const Member *member, const json_t *config, json_t *profile) {
    const Node *map = member->value;

    json_object_update_new(
        profile, json_pack("{s:[], s:[], s:[], s:[], s:[]}", "projects", "folders", "users", "bound", "network"));
    int r = loader_section(loader, member, &(Section){.what = "a profile", .options = {profile_options}}, profile);
    if (r < 0)
        return r;
    const Member *folders = node_find(map, "folders");
    r = folders ? loader_list(loader, folders, &(Option){.type = OPTION_PATH}, MOST_FOLDERS, profile) : 0;
    if (r >= 0)
        r = sandbox_keys_load(loader, map, profile);
    if (r >= 0)
        r = loader_part(loader, map, "daily", daily_options, profile);
    if (r >= 0)
        r = loader_expect_projects(loader, map, profile, config);
    return r < 0 ? r : bindings_check(loader, node_find(map, "bound"), profile, config);
}

int profiles_load(const Loader *loader, const Node *map, json_t *config) {
    return loader_named_items(loader, map, &(NamedItems){"profiles", "profile", MOST_PROFILES, profile_load}, config);
}
