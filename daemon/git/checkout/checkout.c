#include "git/checkout/checkout.h"

#include "base/fs.h"
#include "base/text.h"
#include "git/checkout/listing.h"
#include "git/objects.h"

/* The nearest folder with a ".git", on the same file system; NULL if there is none. The caller named only the folder
 * itself, so a stranger's repository further up, as anyone could make in /tmp, does not count. */
static char *top_find(const char *directory, const struct stat *named) {
    if (view_has_git(directory))
        return xstrdup(directory);

    SCOPED(memory_release) char *folder = xstrdup(directory);
    while (!text_equal(folder, "/")) {
        char *parent = path_parent(folder);
        free(folder);
        folder = parent;

        SCOPED(memory_release) char *git = xformat("%s/.git", folder);
        struct stat status;
        if (stat(folder, &status) < 0 || status.st_dev != named->st_dev)
            break;
        if (!view_has_git(folder) || lstat(git, &status) < 0)
            continue;
        return status.st_uid == named->st_uid || status.st_uid == geteuid() || status.st_uid == 0 ? MOVE(folder) : NULL;
    }
    return NULL;
}

static const char *operation_find(const char *git_dir) {
    static const struct {
        const char *mark, *name;
    } operations[] = {
        {"rebase-apply/applying", "am"},     {"rebase-apply", "rebase"},
        {"rebase-merge", "rebase"},          {"MERGE_HEAD", "merge"},
        {"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"},
        {"sequencer/todo", "cherry-pick"},   {"BISECT_LOG", "bisect"},
    };

    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        SCOPED(memory_release) char *path = xformat("%s/%s", git_dir, operations[i].mark);
        if (access(path, F_OK) == 0)
            return operations[i].name;
    }
    return NULL;
}

/* Returns 1 if the folder is ignored and holds no tracked file. */
static int folder_is_ignored(const View *view, const char *prefix, Error *err) {
    SCOPED(memory_release) char *literal = xformat(":(literal)%s", prefix);
    SCOPED(strings_release) Strings question = {0}, ignored = {0}, tracked = {0};

    strings_add(&question, prefix);
    int r = view_ignored(view, &question, &ignored, err);
    if (r >= 0 && ignored.count > 0)
        r = view_list(view, WORDS("ls-files", "-z", "--", literal), &tracked, err);
    return r < 0 ? r : ignored.count > 0 && tracked.count == 0;
}

/* Leaves the checkout as it is if the repository ignores the folder. */
static int repository_inspect(const char *top, Checkout *checkout, Error *err) {
    SCOPED(view_release) View view = {0};
    SCOPED(memory_release) char *git_dir = NULL;
    const char *rest = checkout->top + strlen(top), *prefix = rest + (*rest == '/');

    int r = view_open(top, true, &view, err);
    if (r >= 0 && *prefix)
        r = folder_is_ignored(&view, prefix, err);
    if (r != 0)
        return r;

    GitCall locate = view_call(&view, WORDS("rev-parse", "--absolute-git-dir"));
    GitCall branch = view_call(&view, WORDS("symbolic-ref", "--quiet", "HEAD"));
    branch.asks = true;
    r = program_line(&locate, &git_dir, err);
    if (r >= 0)
        r = program_line(&branch, &checkout->branch, err);
    if (r < 0)
        return r;
    checkout->managed = true;
    checkout->busy = operation_find(git_dir);
    text_assign(&checkout->prefix, prefix);
    text_assign(&checkout->top, top);
    return 0;
}

int checkout_open(const char *directory, Checkout *ret_checkout, Error *err) {
    SCOPED(checkout_release) Checkout checkout = {.prefix = xstrdup("")};
    struct stat status;

    checkout.top = realpath(directory, NULL);
    if (!checkout.top || stat(checkout.top, &status) < 0)
        return error_add(err, -errno, "cannot open '%s'", directory);
    if (!S_ISDIR(status.st_mode))
        return error_set(err, -ENOTDIR, "'%s' is not a folder", directory);

    SCOPED(memory_release) char *top = top_find(checkout.top, &status);
    int r = top ? repository_inspect(top, &checkout, err) : 0;
    if (r < 0)
        return error_add(err, r, "git cannot read '%s'", top);
    *ret_checkout = MOVE(checkout);
    return 0;
}

void checkout_release(Checkout *checkout) {
    free(checkout->top);
    free(checkout->prefix);
    free(checkout->branch);
    *checkout = (Checkout){0};
}

/* Whether git says yes. The caller frees *ret_line. */
static bool checkout_ask(const Checkout *checkout, const char *const *words, char **ret_line) {
    SCOPED(memory_release) char *git_dir = xformat("%s/.git", checkout->top);
    GitCall call = {.git_dir = git_dir, .work_tree = checkout->top, .words = words};

    return checkout->managed && program_line(&call, ret_line, IGNORE_ERROR("failure is the answer")) == 0;
}

bool checkout_contains(const Checkout *checkout, const ObjectId *commit) {
    SCOPED(memory_release) char *line = NULL;
    return id_is_valid(commit->hex) &&
           checkout_ask(checkout, WORDS("merge-base", "--is-ancestor", commit->hex, "HEAD"), &line);
}

const char *checkout_default_branch(const Checkout *checkout, ObjectId *ret_tip) {
    static const char *const usual[] = {"origin/HEAD", "origin/main", "origin/master", "main", "master"};

    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (checkout_resolve(checkout, usual[i], ret_tip))
            return usual[i];
    return NULL;
}

bool checkout_resolve(const Checkout *checkout, const char *revision, ObjectId *ret_commit) {
    SCOPED(memory_release) char *hex = NULL;

    if (!checkout_ask(checkout, WORDS("rev-parse", "--quiet", "--verify", revision), &hex) || !id_is_valid(hex))
        return false;
    *ret_commit = object_id_of(hex);
    return true;
}

int checkout_ignored(const Checkout *checkout, Strings *out_paths, Error *err) {
    SCOPED(listing_release) Listing listing = {0};
    SCOPED(strings_release) Strings paths = {0};

    int r = listing_read(checkout, &listing, err);
    for (size_t i = 0; r >= 0 && i < listing.repository_count; i++) {
        SCOPED(strings_release) Strings names = {0};
        r = view_list(&listing.repositories[i].view,
                      WORDS("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"), &names,
                      err);
        FOR_EACH_STRING (name, &names)
            strings_adopt(&paths, xformat("%s%s", listing.repositories[i].prefix, name));
    }
    if (r < 0)
        return r;

    /* Where a folder holds only ignored files, git lists both it and them. */
    const char *folder = NULL;
    strings_sort(&paths);
    FOR_EACH_STRING (path, &paths) {
        if (folder && text_after(path, folder))
            continue;
        folder = text_ends_with(path, "/") ? path : NULL;
        strings_add(out_paths, path);
    }
    return 0;
}
