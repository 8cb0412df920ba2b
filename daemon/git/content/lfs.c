#include "git/content/lfs.h"

#include <inttypes.h>

#include "base/fs.h"
#include "base/text.h"
#include "git/checkout/view.h"
#include "git/content/modules.h"
#include "git/objects.h"

#define VERSION_LINE "version https://git-lfs.github.com/spec/v1\n"
enum { POINTER_LIMIT = 1024 };

bool lfs_pointer_parse(const Buffer *blob, LfsPointer *ret_pointer) {
    const char *text = buffer_text(blob);
    const size_t digits = sizeof ret_pointer->oid - 1;

    if (blob->size >= POINTER_LIMIT || strlen(text) != blob->size || !text_after(text, VERSION_LINE))
        return false;
    const char *oid = text_after(text + strlen(VERSION_LINE), "oid sha256:");
    const char *size = oid && strspn(oid, "0123456789abcdef") == digits ? text_after(oid + digits, "\nsize ") : NULL;
    size_t length = size ? strspn(size, "0123456789") : 0;
    if (length == 0 || length > 18 || size[length + strspn(size + length, "\n")])
        return false;
    *ret_pointer = (LfsPointer){.size = strtoull(size, NULL, 10)};
    memcpy(ret_pointer->oid, oid, digits);
    return true;
}

/* The object's file in the first store that has it, or NULL. The caller frees it. */
static char *object_find(const LfsOwner *owner, const LfsPointer *pointer) {
    SCOPED(memory_release) char *own = xformat("%s/lfs", owner->repo->path);
    const char *stores[] = {own, owner->store}, *oid = pointer->oid;

    for (size_t i = 0; i < COUNT_OF(stores) && stores[i]; i++) {
        SCOPED(memory_release) char *path = xformat("%s/objects/%.2s/%.2s/%s", stores[i], oid, oid + 2, oid);
        struct stat status;
        if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) || (uint64_t) status.st_size != pointer->size)
            continue;
        if (stores[i] == own)
            content_keep(path);
        return MOVE(path);
    }
    return NULL;
}

bool lfs_has(const LfsOwner *owner, const LfsPointer *pointer) {
    SCOPED(memory_release) char *path = object_find(owner, pointer);
    return path || pointer->size == 0;
}

int lfs_keep(Repo *repo, const ObjectId *blob, Error *err) {
    SCOPED(entry_release) Entry entry = {0};
    git_oid oid = id_to_oid(blob);
    LfsPointer pointer;
    Error cause = {0};

    int r = blob_read(repo, &oid, ENTRY_FILE, POINTER_LIMIT, &entry, &cause);
    if (r >= 0 && lfs_pointer_parse(&entry.content, &pointer))
        free(object_find(&(LfsOwner){.repo = repo}, &pointer));
    return r < 0 && r != -EFBIG ? error_set(err, r, "%s", cause.message) : 0;
}

/* git-lfs fetches what a commit names, so it gets one that holds just the pointers and no .lfsconfig. */
static int pointers_commit(Repo *scratch, const LfsPointer *pointers, size_t count, ObjectId *ret_commit, Error *err) {
    SCOPED(memory_release) TreeEdit *edits = xalloc(count * sizeof *edits);
    SCOPED(strings_release) Strings names = {0};
    git_oid tree;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < count; i++) {
        SCOPED(memory_release)
        char *text = xformat(VERSION_LINE "oid sha256:%s\nsize %" PRIu64 "\n", pointers[i].oid, pointers[i].size);
        if (pointers[i].size > FILE_SIZE_LIMIT)
            continue;
        TreeEdit *edit = &edits[names.count];
        strings_adopt(&names, xformat("%010zu", i));
        *edit = (TreeEdit){.path = names.items[names.count - 1], .mode = ENTRY_FILE};
        r = object_write(scratch, GIT_OBJECT_BLOB, text, strlen(text), &edit->oid, err);
    }
    if (r < 0 || names.count == 0)
        return r;
    r = tree_write(scratch, NULL, edits, names.count, &tree, err);
    return r < 0 ? r : commit_write(scratch, &tree, NULL, 0, "LFS objects", ret_commit, err);
}

/* Of .lfsconfig only the server's address counts. */
static int server_find(const LfsOwner *owner, char **ret_server, Error *err) {
    int r = commit_setting(owner->repo, owner->commit, ".lfsconfig", "lfs.url", ret_server, err);
    if (r < 0 || !*ret_server)
        return r;
    if (!text_after(*ret_server, "https://") && !text_after(*ret_server, "http://"))
        return error_set(err, -EPERM, "the server in .lfsconfig is not an HTTP address");
    return modules_check_address(owner->top, owner->source, *ret_server, err);
}

/* Through a link, because git-lfs would apply an absolute lfs.storage to a remote on this host as well. */
static int store_attach(const LfsOwner *owner, const View *view, Error *err) {
    SCOPED(memory_release) char *store = xformat("%s/lfs", owner->repo->path), *link = xformat("%s/lfs", view->git_dir);

    int r = directory_create(AT_FDCWD, store, 0755, err);
    if (r >= 0 && symlink(store, link) < 0)
        return error_add(err, -errno, "cannot make '%s'", link);
    if (r >= 0 && program_run(&(GitCall){.git_dir = view->git_dir, .words = WORDS("lfs", "version")}, NULL, err) < 0)
        return error_add(err, -ENOEXEC, "git-lfs cannot be run");
    return r;
}

int lfs_fetch(const LfsOwner *owner, const LfsPointer *pointers, size_t count, Error *err) {
    SCOPED(view_release) View view = {0};
    SCOPED(repo_release) Repo *scratch = NULL;
    SCOPED(memory_release) char *server = NULL;
    ObjectId wanted = {0};

    if (count == 0 || !owner->source->remote || !owner->address)
        return 0;
    int r = view_open(NULL, false, &view, err);
    if (r >= 0)
        r = repo_open_scratch(view.git_dir, &scratch, err);
    if (r >= 0)
        r = pointers_commit(scratch, pointers, count, &wanted, err);
    if (r < 0 || !*wanted.hex || (r = server_find(owner, &server, err)) < 0 ||
        (r = store_attach(owner, &view, err)) < 0)
        return r;

    SCOPED(memory_release) char *address = remote_address(owner->address);
    SCOPED(memory_release) char *origin = xformat("remote.origin.url=%s%s", *address == '/' ? "file://" : "", address);
    SCOPED(memory_release) char *endpoint = server ? xformat("lfs.url=%s", server) : NULL;
    GitCall call = {.work_tree = view.top,
                    .setting = endpoint,
                    .words = WORDS("-c", origin, "-c", "lfs.storage=lfs", "-c", "lfs.fetchrecentalways=false", "lfs",
                                   "fetch", "--include=", "--exclude=", "origin", wanted.hex),
                    .tether = true};
    remote_set_access(scratch, owner->source->access, owner->source->access_userdata);
    return remote_run(scratch, server ?: address, call, NULL, err);
}

int lfs_read(const LfsOwner *owner, const LfsPointer *pointer, Buffer *out, Error *err) {
    SCOPED(memory_release) char *path = object_find(owner, pointer);

    if (pointer->size > FILE_SIZE_LIMIT)
        return error_set(err, -EFBIG, "it is larger than the limit of %s", size_text(FILE_SIZE_LIMIT).text);
    if (!path && pointer->size > 0)
        return error_set(err, -ENOENT, "the LFS object %.12s is not here", pointer->oid);
    return path ? file_read(AT_FDCWD, path, FILE_SIZE_LIMIT, out, err) : 0;
}
