/* Looking at a file and then replacing it would lose an edit made in between. So the new version is exchanged with the
 * old one in one rename, and the old one is examined afterwards, when nobody can reach it by its name. If it is not
 * what was expected, it is exchanged back.
 *
 * Two hidden siblings take part, and their names tell recovery what they are. The draft is ours and may be incomplete.
 * The spare is always whole: it is one of the step's two versions, or else it is a person's and is never removed. */
#include "stages/promote/worktree/journal.h"

#include <signal.h>
#include <sys/xattr.h>

#include "base/fs.h"
#include "base/text.h"
#include "stages/promote/worktree/writer.h"

#define ATTRIBUTE_LIMIT (64 * KIB)

typedef struct Place {
    int dir_fd; /* Or a negative errno. */
    const char *path, *name, *token;
    char draft[64], spare[64];
} Place;

static Place place_open(int top_fd, const char *token, const char *path) {
    SCOPED(memory_release) char *folder = path_parent(path);
    Place place = {.path = path, .name = path_name(path), .token = token};

    place.dir_fd = open_beneath(top_fd, folder, O_RDONLY | O_DIRECTORY, 0);
    snprintf(place.draft, sizeof place.draft, ".darn-%s.draft", token);
    snprintf(place.spare, sizeof place.spare, ".darn-%s.spare", token);
    return place;
}

static void place_release(Place *place) {
    fd_release(&place->dir_fd);
}

static bool place_is_gone(const Place *place) {
    return place->dir_fd == -ENOENT || place->dir_fd == -ENOTDIR || place->dir_fd == -ELOOP;
}

static int place_rename(const Place *place, const char *from, const char *to, unsigned flags) {
    return renameat2(place->dir_fd, from, place->dir_fd, to, flags) < 0 ? -errno : 0;
}

static int place_remove(const Place *place, const char *name) {
    /* A read-only file system refuses even to remove what is not there. */
    if (faccessat(place->dir_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return 0;
    if (unlinkat(place->dir_fd, name, 0) == 0 || errno == ENOENT)
        return 0;
    return errno == EISDIR && unlinkat(place->dir_fd, name, AT_REMOVEDIR) == 0 ? 0 : -errno;
}

static int place_sync(const Place *place) {
    return fsync(place->dir_fd) < 0 ? -errno : 0;
}

int swap_holds(int top_fd, const char *path, const Entry *entry, Error *err) {
    SCOPED(entry_release) Entry found = {0};
    Error cause = {0};

    int r = entry_read(top_fd, path, entry->content.size, &found, &cause);
    if (r < 0 && r != -EFBIG) {
        *err = cause;
        return r;
    }
    return r >= 0 && entry_equal(&found, entry);
}

/* A program that has the file open could write to it after it was replaced. The kernel refuses a read lease in just
 * that case. The lease ends with the descriptor, and until then signals with one that is ignored by default. */
bool swap_is_contested(int top_fd, const char *path) {
    SCOPED(fd_release) int fd = open_beneath(top_fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    return fd >= 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN;
}

static int moved(const Place *place, Error *err) {
    return error_set(err, WRITER_MOVED, "someone changed '%s'", place->path);
}

static int expect(const Place *place, const char *name, const Entry *entry, Error *err) {
    if (S_ISREG(entry->mode) && swap_is_contested(place->dir_fd, name))
        return error_set(err, WRITER_MOVED, "another program has '%s' open for writing", place->path);
    int r = swap_holds(place->dir_fd, name, entry, err);
    return r == 0 ? moved(place, err) : r < 0 ? r : 0;
}

static bool is_known_to_hold(const Place *place, const char *name, const Entry *entry) {
    return expect(place, name, entry, IGNORE_ERROR("what cannot be read is kept")) >= 0;
}

/* Access lists, labels and people's own attributes, as far as we may set them. */
static void attributes_copy(const Place *place, int to_fd) {
    SCOPED(fd_release) int fd = open_beneath(place->dir_fd, place->name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    SCOPED(memory_release) char *names = xalloc(ATTRIBUTE_LIMIT), *value = xalloc(ATTRIBUTE_LIMIT);
    ssize_t length = fd < 0 ? 0 : flistxattr(fd, names, ATTRIBUTE_LIMIT);

    for (ssize_t at = 0; at < length; at += (ssize_t) strlen(names + at) + 1) {
        const char *name = names + at;
        if (!text_after(name, "user.") && !text_after(name, "system.posix_acl") &&
            !text_equal(name, "security.selinux"))
            continue;
        ssize_t size = fgetxattr(fd, name, value, ATTRIBUTE_LIMIT);
        if (size >= 0)
            (void) fsetxattr(to_fd, name, value, (size_t) size, 0);
    }
}

/* A group that we are not in cannot be kept, which harms nobody. An owner must be. */
static int owner_set(int fd, const Version *version) {
    if (fchownat(fd, "", version->owner, version->group, AT_EMPTY_PATH) == 0)
        return 0;
    return version->owner == geteuid() ? 0 : -errno;
}

static int draft_open(const Place *place, const Entry *entry) {
    if (entry->mode == ENTRY_LINK)
        return symlinkat(buffer_text(&entry->content), place->dir_fd, place->draft) < 0
                   ? -errno
                   : open_beneath(place->dir_fd, place->draft, O_PATH | O_NOFOLLOW, 0);
    if (entry->mode == ENTRY_DIRECTORY)
        return mkdirat(place->dir_fd, place->draft, 0700) < 0
                   ? -errno
                   : open_beneath(place->dir_fd, place->draft, O_RDONLY | O_DIRECTORY, 0);
    return open_beneath(place->dir_fd, place->draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
}

static int draft_write(const Place *place, const Version *version, Error *err) {
    const Entry *entry = &version->entry;
    SCOPED(fd_release) int fd = draft_open(place, entry);

    int r = fd < 0 ? fd : S_ISREG(entry->mode) ? fd_write_all(fd, entry->content.data, entry->content.size) : 0;
    if (r < 0)
        return r;
    if (S_ISREG(entry->mode))
        attributes_copy(place, fd);
    r = owner_set(fd, version);
    if (r < 0)
        return error_add(err, r, "cannot keep its owner, user %u", (unsigned) version->owner);
    return entry->mode != ENTRY_LINK && (fchmod(fd, version->permissions) < 0 || fsync(fd) < 0) ? -errno : 0;
}

/* Two saves met: the later one has the name, and the earlier one is kept beside it. */
static int spare_keep(const Place *place, Error *err) {
    SCOPED(memory_release) char *name = xformat("%.200s.darn-saved-%s", place->name, place->token);

    int r = place_rename(place, place->spare, name, RENAME_NOREPLACE);
    return error_set(err, WRITER_MOVED, "someone changed '%s' twice at once; the other version is beside it as '%s'",
                     place->path, r < 0 ? place->spare : name);
}

/* Gives the spare its name back, in place of 'ours'. */
static int spare_return(const Place *place, const Entry *ours, Error *err) {
    int r = place_rename(place, place->spare, place->name, RENAME_NOREPLACE);
    if (r != -EEXIST)
        return r < 0 ? r : place_sync(place);
    if (!is_known_to_hold(place, place->name, ours))
        return spare_keep(place, err);

    r = place_rename(place, place->spare, place->name, RENAME_EXCHANGE);
    if (r >= 0)
        r = place_sync(place);
    if (r < 0)
        return r;
    if (is_known_to_hold(place, place->spare, ours))
        return place_remove(place, place->spare);
    return spare_keep(place, err);
}

/* Moves the file that is there to the spare, and the draft, if there is one, to its place. */
static int file_displace(const Place *place, bool has_draft) {
    if (!has_draft)
        return place_rename(place, place->name, place->spare, RENAME_NOREPLACE);

    int r = place_rename(place, place->draft, place->spare, RENAME_NOREPLACE);
    if (r >= 0 && (r = place_rename(place, place->spare, place->name, RENAME_EXCHANGE)) < 0)
        (void) place_remove(place, place->spare);
    return r;
}

static int place_change(const Place *place, const Version *from, const Version *to, Error *err) {
    if (from->entry.mode == ENTRY_DIRECTORY) {
        bool stays = unlinkat(place->dir_fd, place->name, AT_REMOVEDIR) < 0;
        return !stays ? place_sync(place) : errno == ENOTEMPTY || errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
    }

    int r = expect(place, place->name, &from->entry, err);
    if (r >= 0 && to->entry.mode != ENTRY_ABSENT)
        r = draft_write(place, to, err);
    if (r < 0)
        return r;
    r = from->entry.mode == ENTRY_ABSENT ? place_rename(place, place->draft, place->name, RENAME_NOREPLACE)
                                         : file_displace(place, to->entry.mode != ENTRY_ABSENT);
    if (r == -EINVAL)
        return error_set(err, -ENOTSUP, "its file system cannot exchange two files in one step");
    if (r == -EEXIST || r == -ENOENT)
        return moved(place, err);
    if (r < 0 || from->entry.mode == ENTRY_ABSENT)
        return r < 0 ? r : place_sync(place);

    /* The sync also gives an open() that had already found the old file the time to show. */
    r = place_sync(place);
    if (r >= 0)
        r = expect(place, place->spare, &from->entry, err);
    if (r < 0)
        return spare_return(place, &to->entry, err) ?: r;
    return place_remove(place, place->spare) ?: place_sync(place);
}

int swap_path(int top_fd, const char *token, const char *path, const Version *from, const Version *to, Error *err) {
    SCOPED(place_release) Place place = place_open(top_fd, token, path);

    if (place_is_gone(&place))
        return from->entry.mode == ENTRY_DIRECTORY ? 0 : moved(&place, err);
    int r = place.dir_fd < 0 ? place.dir_fd : place_change(&place, from, to, err);
    if (r < 0 && place.dir_fd >= 0)
        (void) place_remove(&place, place.draft);
    return r < 0 && r != WRITER_MOVED ? error_add(err, r, "cannot write '%s'", path) : r;
}

static int place_recover(const Place *place, const JournalStep *step, Error *err) {
    const Entry *before = &step->before.entry, *after = &step->after.entry;
    struct stat status;

    int r = place_remove(place, place->draft);
    if (r < 0 || fstatat(place->dir_fd, place->spare, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return r;
    if (is_known_to_hold(place, place->spare, before) || is_known_to_hold(place, place->spare, after))
        return place_remove(place, place->spare) ?: place_sync(place);
    r = swap_holds(place->dir_fd, place->name, before, err);
    return r < 0 ? r : spare_return(place, r > 0 ? before : after, err);
}

int swap_recover(int top_fd, const char *token, const JournalStep *step, Error *err) {
    SCOPED(place_release) Place place = place_open(top_fd, token, step->path);

    int r = place_is_gone(&place) ? 0 : place.dir_fd < 0 ? place.dir_fd : place_recover(&place, step, err);
    return r < 0 && r != WRITER_MOVED ? error_add(err, r, "cannot clean up beside '%s'", step->path) : r;
}
