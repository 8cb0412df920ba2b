#include "git/content/modules.h"

#include <strings.h>

#include "base/fs.h"
#include "base/text.h"
#include "git/checkout/view.h"
#include "git/objects.h"
#include "git/survey.h"

/* Appends each "KEY\nVALUE". */
static int settings_read(Repo *repo, const ObjectId *commit, const char *file, Strings *out, Error *err) {
    SCOPED(entry_release) Entry text = {0};

    int r = repo_read(repo, commit, file, MIB, &text, err);
    if (r < 0 || !S_ISREG(text.mode))
        return r;
    GitCall call = {.git_dir = repo->path,
                    .words = WORDS("config", "--no-includes", "--file", "-", "-z", "--list"),
                    .input = &text.content};
    r = program_split(&call, '\0', out, err);
    return r < 0 ? error_add(err, r, "cannot read '%s'", file) : 0;
}

static const char *setting_find(const Strings *settings, const char *key) {
    for (size_t i = settings->count; i-- > 0;) {
        const char *rest = text_after(settings->items[i], key);
        if (rest && *rest == '\n')
            return rest + 1;
    }
    return NULL;
}

int commit_setting(Repo *repo, const ObjectId *commit, const char *file, const char *key, char **ret_value,
                   Error *err) {
    SCOPED(strings_release) Strings settings = {0};

    int r = settings_read(repo, commit, file, &settings, err);
    const char *value = setting_find(&settings, key);
    *ret_value = value ? xstrdup(value) : NULL;
    return r;
}

int modules_read(Repo *repo, const ObjectId *commit, Modules *ret_modules, Error *err) {
    SCOPED(strings_release) Strings settings = {0};

    int r = settings_read(repo, commit, ".gitmodules", &settings, err);
    FOR_EACH_STRING (setting, &settings) {
        SCOPED(memory_release) char *key = xstrndup(setting, strcspn(setting, "\n"));
        if (!text_after(key, "submodule.") || !text_ends_with(key, ".path") || !setting[strlen(key)])
            continue;
        if (ret_modules->count == MODULE_COUNT_LIMIT)
            return error_set(err, -EFBIG, ".gitmodules has more than %d submodules", MODULE_COUNT_LIMIT);

        const char *path = setting + strlen(key) + 1;
        *strrchr(key, '.') = '\0';
        SCOPED(memory_release) char *url = xformat("%s.url", key), *update = xformat("%s.update", key);
        *ARRAY_PUSH(ret_modules->items, ret_modules->count) = (Module){
            .path = xstrndup(path, strlen(path) - text_ends_with(path, "/")),
            .url = xstrdup(setting_find(&settings, url) ?: ""),
            .skipped = text_equal(setting_find(&settings, update), "none"),
        };
    }
    return r;
}

const Module *modules_find(const Modules *modules, const char *path) {
    for (size_t i = modules->count; i-- > 0;)
        if (text_equal(modules->items[i].path, path))
            return &modules->items[i];
    return NULL;
}

void modules_release(Modules *modules) {
    for (size_t i = 0; i < modules->count; i++) {
        free(modules->items[i].path);
        free(modules->items[i].url);
    }
    free(modules->items);
    *modules = (Modules){0};
}

/* Where the path starts in a URL, in "host:path" or in a path. */
static size_t path_offset(const char *address) {
    const char *scheme = strstr(address, "://");
    size_t first = strcspn(address, ":/");

    return scheme ? (size_t) (strchrnul(scheme + 3, '/') - address) : address[first] == ':' ? first + 1 : 0;
}

char *module_address(const char *parent, const char *url) {
    for (const char *at = url; *at; at++)
        if ((unsigned char) *at < ' ')
            return NULL;
    if (!text_after(url, "./") && !text_after(url, "../"))
        return *url == '/' || (*url != '-' && path_offset(url) > 0) ? xstrdup(url) : NULL;
    if (!parent)
        return NULL;

    /* The host never changes, because the parent's credentials come along. */
    SCOPED(memory_release) char *base = remote_address(parent);
    size_t floor = path_offset(base), end = strlen(base);
    while (end > floor && base[end - 1] == '/')
        end--;
    for (; text_after(url, "./") || text_after(url, "../"); url = strchr(url, '/') + 1) {
        if (url[1] == '/')
            continue;
        if (end == floor)
            return NULL;
        while (end > floor && base[--end] != '/')
            ;
    }
    bool bare = end == floor && floor > 0 && base[floor - 1] == ':' && base[floor] != '/';
    return xformat("%.*s%s%s", (int) end, base, bare ? "" : "/", url);
}

static int store_open(Repo *top, const char *name, Repo **ret_module, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/modules/%s", top->path, text_digest(name).hex);

    content_keep(path);
    return repo_open(path, ret_module, err);
}

int module_borrow(Repo *top, const char *folder, Repo **ret_module, Error *err) {
    SCOPED(memory_release) char *name = xformat("checkout %s", folder), *objects = NULL;
    SCOPED(repo_release) Repo *module = NULL;
    SCOPED(view_release) View view = {0};

    int r = view_open_objects(folder, &view, &objects, err);
    if (r < 0 || !objects || !store_can_be_borrowed(objects))
        return r;
    r = store_open(top, name, &module, err);
    if (r >= 0 && (r = history_borrow(&view, module, objects, err)) >= 0)
        *ret_module = MOVE(module);
    return r;
}

/* The host's name in a URL or in "host:path". The caller frees it. */
static char *host_of(const char *address) {
    const char *scheme = strstr(address, "://"), *host = scheme ? scheme + 3 : address;
    const char *user = memrchr(host, '@', path_offset(address) - (size_t) (host - address));

    host = user ? user + 1 : host;
    return xstrndup(host, strcspn(host, ":/"));
}

/* As in CI, an SSH address on the host of an HTTP remote is reached the way the remote is. NULL for any other. */
static char *address_like_remote(const char *remote, const char *address) {
    bool http = text_after(remote, "https://") || text_after(remote, "http://");
    bool ssh = text_after(address, "ssh://") || (!strstr(address, "://") && path_offset(address) > 0);
    SCOPED(memory_release) char *ours = host_of(remote), *theirs = host_of(address);
    const char *path = address + path_offset(address);

    if (!http || !ssh || strcasecmp(ours, theirs) != 0)
        return NULL;
    return xformat("%.*s/%s", (int) path_offset(remote), remote, path + (*path == '/'));
}

static int module_fetch(Repo *top, const ContentSource *source, const char *address, const ObjectId *commit,
                        Repo **ret_module, Error *err) {
    SCOPED(memory_release) char *pin = xformat(MODULE_PINS "/%s", commit->hex);
    SCOPED(memory_release) char *other = address_like_remote(source->remote, address);
    SCOPED(repo_release) Repo *module = NULL;

    int r = store_open(top, address, &module, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *pin_file = xformat("%s/%s", module->path, pin);
    content_keep(pin_file);
    if (!repo_has_commit(module, pin)) {
        remote_set_access(module, source->access, source->access_userdata);
        module->foreign = true;
        if (!other || mirror_require_tagged(module, other, commit, IGNORE_ERROR("its own address is tried next")) < 0)
            r = mirror_require_tagged(module, address, commit, err);
        if (r >= 0)
            r = repo_pin(module, pin, commit, err);
    }
    if (r >= 0)
        *ret_module = MOVE(module);
    return r;
}

/* Returns 1 if the commit, or a submodule of it, names the address. */
static int address_search(Repo *top, const ContentSource *source, Repo *repo, const ObjectId *commit,
                          const char *origin, const char *wanted, int depth, Error *err) {
    SCOPED(modules_release) Modules modules = {0};
    SCOPED(tree_release) git_tree *tree = NULL;
    SCOPED(memory_release) char *server = NULL;

    int r = commit_setting(repo, commit, ".lfsconfig", "lfs.url", &server, err);
    if (r >= 0)
        r = modules_read(repo, commit, &modules, err);
    if (r >= 0)
        r = commit_tree(repo, commit, &tree, err);
    if (r < 0 || text_equal(server, wanted))
        return r < 0 ? r : 1;
    for (size_t i = 0; i < modules.count; i++) {
        SCOPED(memory_release) char *address = module_address(origin, modules.items[i].url);
        SCOPED(repo_release) Repo *module = NULL;
        git_oid oid;

        if (!address || modules.items[i].skipped ||
            tree_find(tree, modules.items[i].path, &oid, IGNORE_ERROR("it vouches for nothing then")) != ENTRY_OTHER)
            continue;
        if (text_equal(address, wanted))
            return 1;
        ObjectId pinned = id_from_oid(&oid);
        if (depth < MODULE_DEPTH_LIMIT &&
            module_fetch(top, source, address, &pinned, &module, IGNORE_ERROR("it vouches for nothing then")) >= 0 &&
            address_search(top, source, module, &pinned, address, wanted, depth + 1,
                           IGNORE_ERROR("it vouches for nothing then")) > 0)
            return 1;
    }
    return 0;
}

int modules_check_address(Repo *top, const ContentSource *source, const char *address, Error *err) {
    SCOPED(memory_release) char *shown = program_redact(address);

    int r = !source->untrusted     ? 1
            : *source->trusted.hex ? address_search(top, source, top, &source->trusted, source->remote, address, 0, err)
                                   : 0;
    if (r == 0)
        return error_set(err, -EPERM, "the commit is untrusted, and the default branch does not use '%.300s'", shown);
    return r < 0 ? r : 0;
}

static bool supplement_has_commit(Repo *repo, const ObjectId *supplement, const ObjectId *commit) {
    SCOPED(commit_release) git_commit *object = NULL;
    git_oid own = id_to_oid(supplement), wanted = id_to_oid(commit);

    if (git_commit_lookup(&object, repo->git, &own) < 0)
        return false;
    for (unsigned i = 0; i < git_commit_parentcount(object); i++)
        if (git_oid_equal(git_commit_parent_id(object, i), &wanted))
            return true;
    return false;
}

int module_open(Repo *top, const ContentSource *source, const char *path, const char *address, const ObjectId *commit,
                Repo **ret_module, Error *err) {
    if (*source->supplement.hex) {
        if (!supplement_has_commit(top, &source->supplement, commit))
            return error_set(err, -ENOENT, "darnd did not send its commit %.12s", commit->hex);
        return repo_open(top->path, ret_module, err);
    }
    if (source->checkout) {
        SCOPED(memory_release) char *folder = xformat("%s/%s", source->checkout, path);
        int r = module_borrow(top, folder, ret_module, err);
        if (r < 0 || (*ret_module && repo_has_commit(*ret_module, commit->hex)))
            return r;
        repo_release(ret_module);
        /* An empty folder is a submodule that the checkout's owner does without. */
        if (!source->remote && access(folder, F_OK) == 0 && !view_has_git(folder))
            return 0;
    }
    if (!source->remote)
        return error_set(err, -ENOENT, "the checkout does not have its commit %.12s", commit->hex);
    if (!address)
        return error_set(err, -EINVAL, ".gitmodules gives it no valid address");
    int r = modules_check_address(top, source, address, err);
    return r < 0 ? r : module_fetch(top, source, address, commit, ret_module, err);
}

void content_keep(const char *path) {
    (void) utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW);
}
