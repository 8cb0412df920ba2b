#include "config/config.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "config/access.h"
#include "config/listen.h"
#include "config/loader.h"
#include "config/notify.h"
#include "config/profiles.h"
#include "config/workers.h"

#define CONFIG_LIMIT MIB
#define RECIPE_LIMIT (64 * KIB)

static int listen_check(const json_t *value, Error *err) {
    ListenAddress address;
    return listen_parse(json_string_value(value), &address, err);
}

static const Option file_options[] = {
    {.key = "listen", .type = OPTION_TEXT, .fallback = "127.0.0.1:7420", .check = listen_check},
    {.key = "public_url", .type = OPTION_TEXT, .check = base_url_check},
    {.key = "tls", .type = OPTION_SECTION},
    {.key = "access", .type = OPTION_SECTION},
    {.key = "concurrency", .type = OPTION_INTEGER, .fallback = "2", .least = 1, .most = 256},
    {.key = "retention", .type = OPTION_SECTION},
    {.key = "models", .type = OPTION_SECTION},
    {.key = "notify", .type = OPTION_SECTION},
    {.key = "projects", .type = OPTION_SECTION},
    {.key = "profiles", .type = OPTION_SECTION},
    {.key = "workers", .type = OPTION_SECTION},
    {0},
};

static const Option retention_options[] = {
    {.key = "logs", .type = OPTION_DURATION, .fallback = "30d", .least = USEC_PER_SEC},
    {.key = "incidents", .type = OPTION_DURATION, .fallback = "180d", .least = USEC_PER_SEC},
    {0},
};

static int projects_load(const Loader *loader, const Member *member, json_t *config) {
    SCOPED(json_release) json_t *projects = json_object();

    json_object_set(config, "projects", projects);
    int r = member ? loader_expect_map(loader, member, "'projects'") : 0;
    if (r < 0 || !member)
        return r;
    FOR_EACH_MEMBER (pair, member->value) {
        SCOPED(json_release) json_t *project = json_pack("{s:O*}", "models", json_object_get(config, "models"));
        r = project_load(loader, pair, project);
        if (r < 0)
            return r;
        json_object_set(projects, pair->key, project);
    }
    return 0;
}

/* The document stays with the caller, for the keys of OPTION_SECTION. */
static int file_load(const Loader *loader, const Buffer *text, const Option *options, Document *document, json_t *out) {
    const Section section = {.what = "the file", .options = {options}, .extensions = true};

    int r = document_parse(loader->origin, text, document, loader->err);
    if (r >= 0 && !loader->folder)
        r = sandbox_keys_refuse(loader, document->root);
    return r < 0 ? r : loader_section(loader, &(Member){NULL, document->root->line, document->root}, &section, out);
}

int config_load(const char *path, const ConfigKinds *kinds, json_t **ret_config, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(document_release) Document document = {0};
    SCOPED(json_release) json_t *config = json_object(), *secret_files = json_array();
    SCOPED(memory_release) char *absolute = path_absolute(path), *folder = path_parent(absolute);
    const Loader loader = {.origin = path, .folder = folder, .kinds = *kinds, .secret_files = secret_files, .err = err};

    int r = file_read(AT_FDCWD, path, CONFIG_LIMIT, &text, err);
    if (r == -EFBIG)
        return error_set(err, -EINVAL, "%s: the file is larger than %s", path, size_text(CONFIG_LIMIT).text);
    if (r < 0)
        return error_add(err, -EINVAL, "cannot load the configuration");
    r = file_load(&loader, &text, file_options, &document, config);
    /* Models alone are of use to `darn fix`. */
    if (r >= 0 && !node_find(document.root, "projects") && !node_find(document.root, "models"))
        r = loader_fail(&loader, document.root->line, "the file needs the key 'projects'");
    if (r >= 0)
        r = loader_part(&loader, document.root, "retention", retention_options, config);
    if (r >= 0)
        r = models_load(&loader, document.root, config);
    if (r >= 0)
        r = projects_load(&loader, node_find(document.root, "projects"), config);
    if (r >= 0)
        r = access_load(&loader, document.root, config);
    if (r >= 0)
        r = profiles_load(&loader, document.root, config);
    if (r >= 0)
        r = channels_load(&loader, document.root, config);
    if (r >= 0)
        r = workers_load(&loader, document.root, config);
    if (r < 0)
        return r;
    json_object_set_new(config, "file", json_bytes(absolute, strlen(absolute)));
    json_object_set(config, "secret_files", secret_files);
    *ret_config = MOVE(config);
    return 0;
}

int config_parse_recipe(const char *origin, const Buffer *text, ConfigKindAt fixers, json_t **ret_recipe, Error *err) {
    SCOPED(document_release) Document document = {0};
    SCOPED(json_release) json_t *recipe = json_object();
    const Loader loader = {.origin = origin, .kinds = {.fixer = fixers}, .err = err};

    if (text->size > RECIPE_LIMIT)
        return error_set(err, -EINVAL, "%s: the file is larger than %s", origin, size_text(RECIPE_LIMIT).text);
    int r = file_load(&loader, text, recipe_options, &document, recipe);
    if (r >= 0)
        r = recipe_load(&loader, document.root, recipe);
    if (r >= 0)
        *ret_recipe = MOVE(recipe);
    return r;
}
