/* The keys that say what to run: setup, services, checks and fixers. */
#include "base/fs.h"
#include "base/sandbox_bounds.h"
#include "base/text.h"
#include "config/loader.h"

#define CHECK_LIMIT 64
#define FIXER_LIMIT 64
#define REPEAT_LIMIT 100

static int reports_check(const json_t *patterns, Error *err) {
    FOR_EACH_ITEM (item, patterns) {
        const char *pattern = json_string_value(item);
        if (!path_is_clean(text_after(pattern, "./") ?: pattern))
            return error_set(err, -EINVAL,
                             "'%.200s' must be a pattern for files below the project's folder, such as build/*.xml, "
                             "with no '..' and no slash at either end",
                             pattern);
    }
    return 0;
}

const Option recipe_options[] = {
    {.key = "setup", .type = OPTION_TEXT, .use = OPTION_TO_SANDBOXES},
    {.key = "services", .type = OPTION_SECTION, .use = OPTION_TO_SANDBOXES},
    {.key = "check", .type = OPTION_TEXT},
    {.key = "checks", .type = OPTION_SECTION, .use = OPTION_TO_SANDBOXES},
    {.key = "repeat", .type = OPTION_INTEGER, .least = 1, .most = REPEAT_LIMIT, .use = OPTION_TO_WORKER},
    {.key = "known_failures", .type = OPTION_TEXT_LIST, .use = OPTION_TO_WORKER},
    {.key = "fixers", .type = OPTION_SECTION, .use = OPTION_TO_WORKER | OPTION_NO_VERDICT},
    {0},
};

static const Option check_options[] = {
    {.key = "name", .type = OPTION_NAME, .required = true},
    {.key = "run", .type = OPTION_TEXT, .required = true},
    {.key = "env", .type = OPTION_TEXT_MAP},
    {.key = "ci_job", .type = OPTION_TEXT_LIST},
    {.key = "rootfs", .type = OPTION_TEXT, .check = rootfs_check},
    {.key = "reports", .type = OPTION_TEXT_LIST, .check = reports_check},
    {.key = "repeat", .type = OPTION_INTEGER, .least = 1, .most = REPEAT_LIMIT},
    {.key = "only_tests", .type = OPTION_BOOL},
    {0},
};

static const Section check_section = {.what = "a check", .options = {check_options}};

static const Option fixer_options[] = {
    {.key = "name", .type = OPTION_NAME},
    {.key = "use", .type = OPTION_NAME, .fallback = "command"},
    {.key = "round", .type = OPTION_INTEGER, .fallback = "1", .least = 1, .most = 100},
    {.key = "model", .type = OPTION_NAME},
    {.key = "count", .type = OPTION_INTEGER, .least = 1, .most = 8},
    {0},
};

static const Vocabulary fixer_kinds = {"fixer", NULL};

typedef int (*ItemLoader)(const Loader *loader, const Member *item, json_t *out);

static int check_load(const Loader *loader, const Member *item, json_t *check) {
    int r = loader_section(loader, item, &check_section, check);
    if (r >= 0 && !loader->folder && json_object_get(check, "rootfs"))
        return loader_fail(loader, node_find(item->value, "rootfs")->line,
                           "rootfs: only the operator's file may choose a root file system");
    return r;
}

static int fixer_load(const Loader *loader, const Member *item, json_t *fixer) {
    const Member *use = node_find(item->value, "use");
    const char *name = "command";
    const ConfigKind *kind = NULL;

    if (item->value->kind == NODE_SCALAR)
        return loader_fail(loader, item->line, "write a fixer as {use: KIND}, or as {name: NAME, run: COMMAND}");
    int r = use ? loader_text(loader, use, &name) : 0;
    if (r >= 0)
        r = loader_find_kind(loader, use ? use->line : item->line, &fixer_kinds, name, loader->kinds.fixer, &kind);
    if (r < 0)
        return r;

    const Section section = {
        .what = use ? "this fixer" : "a fixer without 'use'",
        .options = {fixer_options, kind->options},
    };
    json_set_text(fixer, "name", name);
    r = loader_section(loader, item, &section, fixer);

    /* An operator who writes `auto: [format]` trusts darn's formatter, not whatever a repository gives that name. */
    const ConfigKind *other = NULL;
    for (size_t i = 0; r >= 0 && !loader->folder && (other = loader->kinds.fixer(i)); i++)
        if (other != kind && text_equal(other->name, json_get_text(fixer, "name")))
            return loader_fail(loader, item->line, "name: '%s' belongs to a built-in fixer", other->name);
    return r;
}

static int named_list_load(const Loader *loader, const Member *member, ItemLoader load, json_t *out) {
    SCOPED(json_release) json_t *list = json_array(), *lines = json_object();

    FOR_EACH_MEMBER (item, member->value) {
        SCOPED(json_release) json_t *loaded = json_object();
        int r = load(loader, item, loaded);
        if (r < 0)
            return r;

        const char *name = json_get_label(loaded, "name");
        size_t first = (size_t) json_get_int(lines, name);
        if (first > 0)
            return loader_fail(loader, item->line, "%s: line %zu has the name '%s' already; give each its own 'name'",
                               member->key, first, name);
        json_set_int(lines, name, (int64_t) item->line);
        json_array_append(list, loaded);
    }
    json_object_set(out, member->key, list);
    return 0;
}

static int checks_load(const Loader *loader, const Node *map, json_t *out) {
    const Member *check = node_find(map, "check"), *checks = node_find(map, "checks");

    if (check && checks)
        return loader_fail(loader, checks->line, "'checks' and the 'check' on line %zu exclude each other",
                           check->line);
    if (check) {
        json_t *command = json_object_get(out, "check");
        json_object_set_new(out, "checks", json_pack("[{s:s, s:O}]", "name", "check", "run", command));
        json_object_del(out, "check");
    }
    if (!checks)
        return 0;
    int r = loader_expect_list(loader, checks, 1, CHECK_LIMIT);
    return r < 0 ? r : named_list_load(loader, checks, check_load, out);
}

int recipe_load(const Loader *loader, const Node *map, json_t *out) {
    const Member *fixers = node_find(map, "fixers"), *services = node_find(map, "services");

    int r = checks_load(loader, map, out);
    if (r >= 0 && services && (r = loader_expect_list(loader, services, 0, SANDBOX_SERVICE_LIMIT)) >= 0)
        r = named_list_load(loader, services, service_load, out);
    if (r < 0 || !fixers)
        return r;
    r = loader_expect_list(loader, fixers, 0, FIXER_LIMIT);
    return r < 0 ? r : named_list_load(loader, fixers, fixer_load, out);
}
