#include "sandbox/toolchain.h"

#include <pwd.h>

#include "base/fs.h"
#include "base/text.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static bool word_in(const char *words, const char *word) {
    SCOPED(memory_release) char *all = xformat(" %s ", words), *one = xformat(" %s ", word);
    return !strchr(word, ' ') && strstr(all, one);
}

bool variable_passes(const char *name) {
    return word_in("LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME TZ CC CXX CFLAGS CXXFLAGS "
                   "CPPFLAGS LDFLAGS RUSTFLAGS RUSTUP_TOOLCHAIN GOFLAGS NODE_ENV PYENV_VERSION SOURCE_DATE_EPOCH",
                   name);
}

static bool is_system(const char *path) {
    static const char *const folders[] = {"/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib64"};

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (path_is_within(path, folders[i]))
            return true;
    return false;
}

static bool has(const char *folder, const char *name) {
    SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
    return access(path, F_OK) == 0;
}

static bool holds(const char *real, const char *other) {
    SCOPED(memory_release) char *resolved = other ? realpath(other, NULL) : NULL;
    return other && path_is_within(resolved ?: other, real);
}

static bool holds_home(const char *real) {
    SCOPED(memory_release) char *parent = path_parent(real);
    struct passwd account, *found = NULL;
    char room[4096];

    (void) getpwuid_r(geteuid(), &account, room, sizeof room, &found);
    return holds(real, getenv("HOME")) || (found && holds(real, found->pw_dir)) || word_in("/home /root", real) ||
           text_equal(parent, "/home");
}

/* Why the path cannot be exposed, or NULL. */
static const char *objection(const Toolchains *toolchains, const char *path) {
    SCOPED(memory_release) char *real = realpath(path, NULL);
    SCOPED(memory_release) char *state = toolchains->state ? realpath(toolchains->state, NULL) : NULL;

    if (!real || access(real, R_OK) < 0)
        return strerror(errno);
    if (holds_home(real))
        return "it is or holds a whole home; name the folders in it that are needed";
    if (holds(real, toolchains->project) || path_is_within(path, toolchains->project))
        return "it overlaps the project";
    if (holds(real, toolchains->state) || path_is_within(real, state))
        return "it overlaps darn's state directory";
    if (word_in("/tmp /var /var/tmp /run /dev /dev/shm", real) || path_is_within(real, "/proc") ||
        path_is_within(real, "/sys"))
        return "a sandbox has its own";
    return NULL;
}

static void credentials_list(const char *folder, Strings *out) {
    SCOPED(strings_release) Strings names = {0};

    (void) directory_list(AT_FDCWD, folder, &names, IGNORE_ERROR("a file has no names in it"));
    FOR_EACH_STRING (name, &names)
        if (word_in("credentials credentials.toml credentials.json .npmrc .yarnrc.yml .netrc .pypirc pip.conf .condarc "
                    ".git-credentials .env .envrc .ssh .aws .gnupg .docker .kube",
                    name) ||
            text_after(name, ".env.") ||
            /* Cargo's settings may hold a registry's token. */
            (word_in("config config.toml", name) &&
             (strstr(path_name(folder), "cargo") || has(folder, "registry") || has(folder, "bin/cargo"))))
            strings_add(out, name);
}

static void exposure_release(Exposure *exposure) {
    free(exposure->path);
    free(exposure->source);
    strings_release(&exposure->hidden);
}

/* Returns why not, or NULL. What the new one covers goes, unless that would uncover credentials. */
static const char *exposure_add(Toolchains *toolchains, const char *path) {
    const char *why = objection(toolchains, path);
    size_t kept = 0;

    if (why)
        return why;
    for (size_t i = 0; i < toolchains->count; i++) {
        if (path_is_within(path, toolchains->items[i].path))
            return NULL;
        if (path_is_within(toolchains->items[i].path, path) && toolchains->items[i].hidden.count > 0)
            return "it holds another exposed folder, whose credentials would show";
    }
    for (size_t i = 0; i < toolchains->count; i++) {
        if (path_is_within(toolchains->items[i].path, path))
            exposure_release(&toolchains->items[i]);
        else
            toolchains->items[kept++] = toolchains->items[i];
    }
    toolchains->count = kept;
    if (kept >= TOOLCHAIN_LIMIT)
        return "at most 32 paths can be exposed";
    Exposure *exposure = ARRAY_PUSH(toolchains->items, toolchains->count);
    exposure->path = xstrdup(path);
    credentials_list(path, &exposure->hidden);
    return NULL;
}

/* Absolute, and without "." or "..". The caller frees it. */
static char *path_plain(const char *path) {
    SCOPED(memory_release) char *absolute = path_absolute(path);
    return path_is_clean(absolute + 1) ? MOVE(absolute) : realpath(absolute, NULL) ?: MOVE(absolute);
}

int toolchains_expose(Toolchains *toolchains, const char *path, Error *err) {
    SCOPED(memory_release) char *plain = path_plain(path);

    const char *why = exposure_add(toolchains, plain);
    return why ? error_set(err, -EINVAL, "cannot expose '%s': %s", path, why) : 0;
}

Exposure *toolchains_lend(Toolchains *toolchains, const char *source, const char *path) {
    Exposure *exposure = ARRAY_PUSH(toolchains->items, toolchains->count);

    *exposure = (Exposure){.path = xstrdup(path), .source = xstrdup(source)};
    return exposure;
}

/* Whether the sandbox has the path afterwards. */
static bool offer(Toolchains *toolchains, const char *path) {
    SCOPED(json_release) json_t *valid = json_string(path);
    return valid && (is_system(path) || path_is_within(path, toolchains->project) || !exposure_add(toolchains, path));
}

/* Of a folder that is not plainly a toolchain's own, such as ~/.local, only the libraries come along. */
static void installation_offer(Toolchains *toolchains, const char *bin) {
    static const char *const marks[] = {"pyvenv.cfg", "conda-meta", "include/node", "pkg/tool", "lib/jvm.cfg", "shims"};
    static const char *const parts[] = {"lib", "lib64", "libexec"};
    SCOPED(memory_release) char *prefix = path_parent(bin);

    if (!word_in("bin shims", path_name(bin)))
        return;
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (!text_equal(path_name(prefix), ".local") && has(prefix, marks[i]) && offer(toolchains, prefix))
            return;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        SCOPED(memory_release) char *part = xformat("%s/%s", prefix, parts[i]);
        (void) offer(toolchains, part);
    }
}

/* Installers link programs into a folder of PATH from wherever they keep them. */
static void links_follow(Toolchains *toolchains, const char *bin) {
    SCOPED(strings_release) Strings names = {0};

    (void) directory_list(AT_FDCWD, bin, &names, IGNORE_ERROR("it then offers nothing"));
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", bin, name);
        struct stat status;
        if (lstat(path, &status) < 0 || !S_ISLNK(status.st_mode) || stat(path, &status) < 0 ||
            !S_ISREG(status.st_mode) || !(status.st_mode & S_IXUSR))
            continue;
        SCOPED(memory_release) char *real = realpath(path, NULL), *folder = real ? path_parent(real) : NULL;
        if (real && offer(toolchains, real))
            installation_offer(toolchains, folder);
    }
}

static void managers_offer(Toolchains *toolchains, bool offline) {
    static const struct {
        const char *variable, *usual;
    } managers[] = {
        {"RUSTUP_HOME", ".rustup"},
        {"CARGO_HOME", ".cargo"},
        {"NVM_DIR", ".nvm"},
        {"PYENV_ROOT", ".pyenv"},
        {"UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"},
        {"UV_TOOL_DIR", ".local/share/uv/tools"},
        {NULL, ".local/share/pipx/venvs"},
        {NULL, ".local/pipx/venvs"},
        {"JAVA_HOME", NULL},
        {"GOROOT", NULL},
        {"VIRTUAL_ENV", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(managers); i++) {
        const char *variable = managers[i].variable, *given = variable ? getenv(variable) : NULL;
        if (text_empty(given) && (!managers[i].usual || text_empty(getenv("HOME"))))
            continue;
        SCOPED(memory_release)
        char *written = text_empty(given) ? xformat("%s/%s", getenv("HOME"), managers[i].usual) : xstrdup(given),
             *path = path_plain(written);
        if (access(path, F_OK) == 0 && offer(toolchains, path) && variable &&
            (offline || !text_equal(variable, "CARGO_HOME")))
            json_set_text(toolchains->env, variable, path);
    }
}

/* Under sudo, PATH may lead to the rustup of another home than HOME. */
static void rustup_offer(Toolchains *toolchains, const char *bin) {
    if (!text_ends_with(bin, "/.cargo/bin") || json_object_get(toolchains->env, "RUSTUP_HOME"))
        return;
    SCOPED(memory_release) char *path = xformat("%.*s/.rustup", (int) (strlen(bin) - strlen("/.cargo/bin")), bin);
    if (offer(toolchains, path))
        json_set_text(toolchains->env, "RUSTUP_HOME", path);
}

static void path_build(Toolchains *toolchains) {
    SCOPED(memory_release) char *given = xformat("%s:%s", getenv("PATH") ?: "", SYSTEM_PATH);
    SCOPED(strings_release) Strings entries = {0}, kept = {0};

    strings_split(&entries, given, strlen(given), ':');
    FOR_EACH_STRING (entry, &entries) {
        SCOPED(memory_release) char *folder = path_plain(entry);
        if (*entry != '/' || strings_contain(&kept, folder) || (!is_system(folder) && !has(folder, ".")))
            continue;
        strings_add(offer(toolchains, folder) ? &kept : &toolchains->left_out, folder);
    }
    FOR_EACH_STRING (folder, &kept) {
        if (!is_system(folder))
            installation_offer(toolchains, folder);
        rustup_offer(toolchains, folder);
    }
    FOR_EACH_STRING (folder, &kept)
        if (!is_system(folder) && !path_is_within(folder, toolchains->project))
            links_follow(toolchains, folder);
    SCOPED(memory_release) char *path = strings_join(&kept, ":");
    json_set_text(toolchains->env, "PATH", path);
}

void toolchains_find(Toolchains *toolchains, bool offline) {
    json_release(&toolchains->env);
    toolchains->env = json_object();
    for (char **entry = environ; *entry; entry++) {
        SCOPED(memory_release) char *name = xstrndup(*entry, strcspn(*entry, "="));
        if (variable_passes(name) && getenv(name))
            json_set_text(toolchains->env, name, getenv(name));
    }
    managers_offer(toolchains, offline);
    path_build(toolchains);
}

int toolchains_create_sandbox(const Toolchains *toolchains, SandboxClient *client, const SandboxSpec *spec,
                              SandboxName *ret_name, Error *err) {
    SandboxExpose expose[SANDBOX_EXPOSE_LIMIT];
    SandboxSpec whole = *spec;
    int r = 0;

    if (toolchains->count > SANDBOX_EXPOSE_LIMIT)
        return error_set(err, -E2BIG, "a sandbox can expose at most %d paths", SANDBOX_EXPOSE_LIMIT);
    whole.expose = expose;
    whole.expose_count = 0;
    for (size_t i = 0; r >= 0 && i < toolchains->count; i++) {
        const Exposure *item = &toolchains->items[i];
        int fd = open(item->source ?: item->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            r = error_add(err, -errno, "cannot expose '%s'", item->path);
        else
            expose[whole.expose_count++] =
                (SandboxExpose){item->path, fd, (const char *const *) item->hidden.items, item->owner};
    }
    if (r >= 0)
        r = sandbox_create(client, &whole, ret_name, err);
    for (size_t i = 0; i < whole.expose_count; i++)
        fd_release(&expose[i].fd);
    return r;
}

void toolchains_release(Toolchains *toolchains) {
    for (size_t i = 0; i < toolchains->count; i++)
        exposure_release(&toolchains->items[i]);
    free(toolchains->items);
    json_release(&toolchains->env);
    strings_release(&toolchains->left_out);
    *toolchains = (Toolchains){0};
}
