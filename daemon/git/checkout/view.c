#include "git/checkout/view.h"

#include <pwd.h>

#include "base/fs.h"
#include "base/redact.h"
#include "base/text.h"
#include "git/objects.h"

bool view_has_git(const char *top) {
    SCOPED(memory_release) char *git = xformat("%s/.git", top), *head = xformat("%s/HEAD", git);
    struct stat status;

    if (stat(git, &status) < 0)
        return false;
    return S_ISREG(status.st_mode) ? status.st_size > 0 : access(head, F_OK) == 0 || errno == EACCES;
}

bool view_is_repository(const char *top) {
    SCOPED(memory_release) char *git_dir = xformat("%s/.git", top);
    GitCall call = {.git_dir = git_dir, .work_tree = top, .words = WORDS("rev-parse", "--git-dir")};
    return view_has_git(top) && program_run(&call, NULL, IGNORE_ERROR("failure is the answer")) >= 0;
}

static int scratch_create(View *view, Error *err) {
    static const char *const folders[] = {"git/objects", "git/refs", "git/info", "files"};
    SCOPED(memory_release) char *base = path_absolute(text_empty(getenv("TMPDIR")) ? "/tmp" : getenv("TMPDIR"));
    SCOPED(memory_release) char *scratch = xformat("%s/darn-git-XXXXXX", base);

    if (!mkdtemp(scratch))
        return error_add(err, -errno, "cannot create a folder in '%s'", base);
    view->scratch = MOVE(scratch);
    view->git_dir = xformat("%s/git", view->scratch);

    SCOPED(fd_release) int dir_fd = open(view->scratch, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < COUNT_OF(folders); i++)
        r = directory_create(dir_fd, folders[i], 0700, err);
    if (r < 0)
        return r;
    r = file_write_text(dir_fd, "git/HEAD", O_CREAT, 0600, "ref: refs/heads/main\n");
    return r < 0 ? error_add(err, r, "cannot write in '%s'", view->scratch) : 0;
}

static int view_run(const View *view, GitCall call, Buffer *out, Error *err) {
    SCOPED(view_release) View empty = {0};

    int r = view->git_dir ? 0 : scratch_create(&empty, err);
    call.git_dir = view->git_dir ?: empty.git_dir;
    return r < 0 ? r : program_run(&call, out, err);
}

/* NULL if the folder is ours, or its owner has no account. */
static char *owner_home(const char *top) {
    struct passwd account, *found = NULL;
    struct stat status;
    char room[4096];

    if (stat(top, &status) < 0 || status.st_uid == geteuid() ||
        getpwuid_r(status.st_uid, &account, room, sizeof room, &found) != 0 || !found)
        return NULL;
    return xstrdup(account.pw_dir);
}

int view_user_file(const View *view, const char *key, const char *name, char **ret_path, Error *err) {
    SCOPED(memory_release) char *home = owner_home(view->top), *variable = xformat("HOME=%s", home ?: "");
    SCOPED(buffer_release) Buffer output = {0};
    const char *const *as_owner = WORDS(variable, "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL");
    GitCall call = {
        .work_tree = view->top,
        .words = WORDS("config", "--path", "--null", "--get", key),
        .env = home ? as_owner : NULL,
        .asks = true,
    };

    int r = view_run(view, call, &output, err);
    if (r < 0)
        return r;
    const char *path = buffer_text(&output);
    if (r == 0)
        *ret_path = *path && *path != '/' ? xformat("%s/%s", view->top, path) : xstrdup(path);
    else if (!home && !text_empty(getenv("XDG_CONFIG_HOME")))
        *ret_path = xformat("%s/git/%s", getenv("XDG_CONFIG_HOME"), name);
    else
        *ret_path = xformat("%s/.config/git/%s", home ?: getenv("HOME") ?: "", name);
    return 0;
}

int view_excludes_path(const View *view, char **ret_path, Error *err) {
    return view_user_file(view, "core.excludesFile", "ignore", ret_path, err);
}

int view_read_optional(const char *path, size_t limit, Buffer *out, Error *err) {
    SCOPED(memory_release) char *real = realpath(path, NULL);
    struct stat status;

    if (!real || stat(real, &status) < 0 || !S_ISREG(status.st_mode) || withheld_has("", real + 1))
        return 0;
    return file_read(AT_FDCWD, real, limit, out, err);
}

int view_open(const char *top, bool managed, View *ret_view, Error *err) {
    *ret_view = (View){.git_dir = managed ? xformat("%s/.git", top) : NULL};

    int r = top ? 0 : scratch_create(ret_view, err);
    if (r < 0)
        return r;
    ret_view->top = top ? xstrdup(top) : xformat("%s/files", ret_view->scratch);

    SCOPED(memory_release) char *home = owner_home(ret_view->top), *excludes = NULL;
    if (home && (r = view_excludes_path(ret_view, &excludes, err)) >= 0)
        ret_view->excludes = xformat("core.excludesFile=%s", excludes);
    return r;
}

void view_release(View *view) {
    if (view->scratch)
        (void) tree_remove(AT_FDCWD, view->scratch, IGNORE_ERROR("it is only a temporary folder"));
    free(view->top);
    free(view->git_dir);
    free(view->excludes);
    free(view->scratch);
    *view = (View){0};
}

GitCall view_call(const View *view, const char *const *words) {
    return (GitCall){.git_dir = view->git_dir, .work_tree = view->top, .setting = view->excludes, .words = words};
}

int view_list(const View *view, const char *const *words, Strings *out, Error *err) {
    SCOPED(buffer_release) Buffer output = {0};

    int r = view_run(view, view_call(view, words), &output, err);
    strings_split(out, output.data, output.size, '\0');
    return r;
}

int view_git_path(const View *view, const char *name, char **ret_path, Error *err) {
    GitCall call = view_call(view, WORDS("rev-parse", "--path-format=absolute", "--git-path", name));
    return program_line(&call, ret_path, err);
}

int view_head(const View *view, char **ret_id, Error *err) {
    GitCall call = view_call(view, WORDS("rev-parse", "--quiet", "--verify", "HEAD^{commit}"));

    call.asks = true;
    return program_line(&call, ret_id, err);
}

int view_open_objects(const char *top, View *ret_view, char **ret_objects, Error *err) {
    if (!view_is_repository(top))
        return 0;
    int r = view_open(top, true, ret_view, err);
    return r < 0 ? r : view_git_path(ret_view, "objects", ret_objects, err);
}

int view_ignored(const View *view, const Strings *paths, Strings *out, Error *err) {
    SCOPED(buffer_release) Buffer input = {0}, output = {0};
    SCOPED(strings_release) Strings ignored = {0};
    GitCall call = view_call(view, WORDS("check-ignore", "--no-index", "-z", "--stdin"));

    if (paths->count == 0)
        return 0;
    /* Without "./", a name that starts with ':' would be read as a pattern. */
    FOR_EACH_STRING (path, paths)
        buffer_printf(&input, "./%s%c", path, '\0');
    call.input = &input;
    call.asks = true;
    int r = view_run(view, call, &output, err);
    if (r < 0)
        return error_add(err, r, "cannot apply the ignore rules");
    strings_split(&ignored, output.data, output.size, '\0');
    FOR_EACH_STRING (path, &ignored)
        strings_add(out, text_after(path, "./") ?: path);
    return 0;
}

int view_put(const char *folder, const char *name, const Buffer *content, Error *err) {
    return file_write_below(folder, name, buffer_text(content), content->size, 0600, err);
}

bool store_is_partial(const char *objects) {
    SCOPED(memory_release) char *packs = xformat("%s/pack", objects);
    SCOPED(strings_release) Strings names = {0};

    (void) directory_list(AT_FDCWD, packs, &names, IGNORE_ERROR("a store may have no packs"));
    FOR_EACH_STRING (name, &names)
        if (text_ends_with(name, ".promisor"))
            return true;
    return false;
}

bool store_can_be_borrowed(const char *objects) {
    return !store_is_partial(objects) && !strchr(objects, '\n');
}

/* Adds lines to one of the repository's files. */
static int lines_merge(Repo *repo, const char *name, const Buffer *lines, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/%s", repo->path, name);
    SCOPED(buffer_release) Buffer old = {0}, new = {0};
    SCOPED(strings_release) Strings all = {0};

    int r = access(path, F_OK) == 0 ? file_read(AT_FDCWD, path, 64 * MIB, &old, err) : 0;
    strings_split(&all, old.data, old.size, '\n');
    strings_split(&all, lines->data, lines->size, '\n');
    strings_sort(&all);
    FOR_EACH_STRING (line, &all)
        buffer_printf(&new, "%s\n", line);
    return r < 0 || buffer_equal(&old, &new) ? r : file_replace(AT_FDCWD, path, new.data, new.size, 0644, err);
}

int history_borrow(const View *view, Repo *repo, const char *objects, Error *err) {
    SCOPED(memory_release) char *shallow = NULL, *packed_refs = xformat("%s/packed-refs", repo->path);
    SCOPED(buffer_release) Buffer store = {0}, roots = {0}, tags = {0};
    GitCall call = view_call(view, WORDS("for-each-ref", REF_LINES, "refs/tags"));

    buffer_puts(&store, objects);
    int r = lines_merge(repo, "objects/info/alternates", &store, err);
    if (r >= 0 && git_odb_add_disk_alternate(repo->odb, objects) < 0)
        r = library_error(err, "cannot read its objects");
    if (r >= 0)
        r = view_git_path(view, "shallow", &shallow, err);
    if (r >= 0 && access(shallow, F_OK) == 0)
        r = file_read(AT_FDCWD, shallow, 64 * MIB, &roots, err);
    if (r >= 0)
        r = lines_merge(repo, "shallow", &roots, err);
    if (r >= 0)
        r = program_run(&call, &tags, err);
    return r < 0 || tags.size == 0 ? r : file_replace(AT_FDCWD, packed_refs, tags.data, tags.size, 0644, err);
}
