/* An event on a listed file counts at once. Any other path waits a moment in a batch, which git then judges with one
 * call. Whenever events may have been missed or the rules have changed, everything is scanned again, and the files'
 * own times say when the last change was. The git folder is not watched: the few files there that matter are polled. */
#include "hooks/files.h"

#include <sys/inotify.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/checkout/listing.h"

/* The folders that one inotify descriptor watches, by their paths below a top folder, which is "" itself. */

typedef struct WatchedFolder {
    int id;
    char *path;
    bool marked;
} WatchedFolder;

typedef struct Folders {
    int fd;
    WatchedFolder *items; /* Sorted by id. */
    size_t count;
} Folders;

/* Closing after a write is there for programs that write through a memory mapping. */
#define EVENTS                                                                                                         \
    (IN_CREATE | IN_DELETE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE | IN_MOVE_SELF | IN_DELETE_SELF)

/* The index of the first folder whose id is not smaller. */
static size_t position_of(const Folders *folders, int id) {
    size_t low = 0, high = folders->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (folders->items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Returns 1, or 0 if the folder is gone or may not be read. A folder that was watched takes the new path. */
static int folders_add(Folders *folders, const char *top, const char *path, Error *err) {
    SCOPED(memory_release) char *whole = xformat("%s/%s", top, path);

    int id = inotify_add_watch(folders->fd, whole, EVENTS | IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK);
    if (id < 0 && errno == ENOSPC)
        return error_set(err, -ENOSPC,
                         "the kernel allows no more than these %zu watched folders: raise the sysctl "
                         "fs.inotify.max_user_watches, or let git ignore large folders",
                         folders->count);
    if (id < 0 && *path && (errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ENAMETOOLONG))
        return 0;
    if (id < 0)
        return error_add(err, -errno, "cannot watch '%s'", whole);

    size_t at = position_of(folders, id);
    if (at < folders->count && folders->items[at].id == id) {
        free(folders->items[at].path);
    } else {
        (void) ARRAY_PUSH(folders->items, folders->count);
        memmove(folders->items + at + 1, folders->items + at, (folders->count - 1 - at) * sizeof *folders->items);
    }
    folders->items[at] = (WatchedFolder){.id = id, .path = xstrdup(path)};
    return 1;
}

/* NULL if the watch has ended. The path holds until the next change to the set. */
static const char *folders_path(const Folders *folders, int id) {
    size_t at = position_of(folders, id);
    return at < folders->count && folders->items[at].id == id ? folders->items[at].path : NULL;
}

/* Marks a folder and those below it, and returns how many they are. Adding one again clears its mark. */
static size_t folders_mark(Folders *folders, const char *path) {
    size_t count = 0;

    for (size_t i = 0; i < folders->count; i++) {
        const char *rest = text_after(folders->items[i].path, path);
        folders->items[i].marked = rest && (!*path || !*rest || *rest == '/');
        count += folders->items[i].marked;
    }
    return count;
}

/* Stops watching the marked folders. */
static void folders_drop_marked(Folders *folders) {
    size_t kept = 0;

    for (size_t i = 0; i < folders->count; i++) {
        if (folders->items[i].marked) {
            (void) inotify_rm_watch(folders->fd, folders->items[i].id);
            free(folders->items[i].path);
        } else {
            folders->items[kept++] = folders->items[i];
        }
    }
    folders->count = kept;
}

/* For a watch that the kernel ended. */
static void folders_forget(Folders *folders, int id) {
    size_t at = position_of(folders, id);

    if (at == folders->count || folders->items[at].id != id)
        return;
    free(folders->items[at].path);
    folders->count--;
    memmove(folders->items + at, folders->items + at + 1, (folders->count - at) * sizeof *folders->items);
}

#define BATCH_USEC (100 * USEC_PER_MSEC)
#define BATCH_LIMIT 50000
#define POLL_USEC USEC_PER_SEC
#define SCAN_ATTEMPTS 3

struct FileWatch {
    Checkout checkout;
    uint64_t idle_usec;
    Listing listing;
    Folders folders;

    Strings polled; /* Absolute paths of the files that decide what is tracked or excluded. */
    char *stamps;   /* What they, and the top, looked like at the last scan. */

    Strings new_files, new_folders; /* The batch. */
    uint64_t batch_began_usec, batch_grew_usec;

    FileAuthors authors;
    uint32_t writer_cookie; /* Of the last rename of a temporary file of darn's. */

    bool needs_scan;
    bool pending; /* The files may differ from what they were when files_wait() last returned. */
    uint64_t changed_usec, rested_usec, retry_usec;
};

static void change_note(FileWatch *watch, uint64_t usec) {
    watch->pending = true;
    watch->changed_usec = MAX(watch->changed_usec, usec);
}

static char *path_join(const char *folder, const char *name) {
    return xformat("%s%s%s", folder, *folder ? "/" : "", name);
}

static bool name_sets_rules(const char *name) {
    return text_equal(name, ".gitignore") || text_equal(name, ".git");
}

/* Appends a folder's folders. With 'is_new', its files join the batch: they came before its watch did. */
static void folder_read(FileWatch *watch, const char *path, bool is_new, Strings *out_folders) {
    SCOPED(memory_release) char *whole = path_join(watch->checkout.top, path);
    SCOPED(dir_release) DIR *dir = opendir(whole);

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        const char *name = entry->d_name;
        struct stat status;

        watch->needs_scan |= is_new && name_sets_rules(name);
        if (!repo_path_is_valid(name))
            continue;
        if (entry->d_type == DT_DIR ||
            (entry->d_type == DT_UNKNOWN && fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
             S_ISDIR(status.st_mode)))
            strings_adopt(out_folders, path_join(path, name));
        else if (is_new)
            strings_adopt(&watch->new_files, path_join(path, name));
    }
}

/* Watches those of the folders that count, and all that count below them, one level to each call of git. */
static int folders_descend(FileWatch *watch, Strings *level, bool is_new, Error *err) {
    while (level->count > 0) {
        SCOPED(strings_release) Strings current = *level;
        *level = (Strings){0};

        int r = listing_filter(&watch->listing, &current, err);
        for (size_t i = 0; r >= 0 && i < current.count; i++)
            if ((r = folders_add(&watch->folders, watch->checkout.top, current.items[i], err)) > 0)
                folder_read(watch, current.items[i], is_new, level);
        if (r < 0)
            return r;
    }
    return 0;
}

/* The top is among them because the kernel does not report a folder's removal while a process is still in it. */
static char *stamps_read(const FileWatch *watch) {
    Buffer stamps = {0};
    struct stat status;

    if (stat(watch->checkout.top, &status) == 0)
        buffer_printf(&stamps, "%ju", (uintmax_t) status.st_ino);
    FOR_EACH_STRING (path, &watch->polled)
        if (stat(path, &status) == 0)
            buffer_printf(&stamps, " %ju %jd.%ld", (uintmax_t) status.st_ino, (intmax_t) status.st_ctim.tv_sec,
                          status.st_ctim.tv_nsec);
    return buffer_take(&stamps);
}

static int polled_find(FileWatch *watch, Error *err) {
    static const char *const names[] = {"index", "info/exclude"};
    char *path = NULL;

    strings_release(&watch->polled);
    for (size_t i = 0; i < watch->listing.repository_count; i++) {
        const View *view = &watch->listing.repositories[i].view;
        for (size_t j = 0; view->git_dir && j < COUNT_OF(names); j++) {
            int r = view_git_path(view, names[j], &path, err);
            if (r < 0)
                return r;
            strings_adopt(&watch->polled, path);
        }
    }
    int r = view_excludes_path(&watch->listing.repositories[0].view, &path, err);
    if (r >= 0)
        strings_adopt(&watch->polled, path);
    return r;
}

/* When the last of the listed files changed, on the monotonic clock. */
static uint64_t last_change(const FileWatch *watch) {
    SCOPED(fd_release) int top_fd = open(watch->checkout.top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    uint64_t newest = 0;
    struct stat status;

    for (size_t i = 0; i < watch->listing.count; i++)
        if (fstatat(top_fd, watch->listing.files[i].path, &status, AT_SYMLINK_NOFOLLOW) == 0)
            newest =
                MAX(newest, (uint64_t) status.st_ctim.tv_sec * USEC_PER_SEC + (uint64_t) status.st_ctim.tv_nsec / 1000);

    /* A time in the future says only that a clock is wrong. */
    uint64_t today = realtime_usec(), now = monotonic_usec();
    return newest > today || today - newest > now ? 0 : now - (today - newest);
}

static int scan_once(FileWatch *watch, Error *err) {
    SCOPED(strings_release) Strings level = {0};
    Checkout checkout = {0};

    int r = checkout_open(watch->checkout.top, &checkout, err);
    if (r < 0)
        return r;
    checkout_release(&watch->checkout);
    watch->checkout = checkout;
    listing_release(&watch->listing);
    free(watch->stamps);
    watch->stamps = stamps_read(watch);

    (void) folders_mark(&watch->folders, "");
    r = listing_read(&watch->checkout, &watch->listing, err);
    if (r >= 0)
        r = polled_find(watch, err);
    if (r >= 0)
        r = folders_add(&watch->folders, watch->checkout.top, "", err);
    if (r < 0)
        return r;
    folder_read(watch, "", false, &level);
    r = folders_descend(watch, &level, false, err);
    if (r >= 0)
        folders_drop_marked(&watch->folders);
    return r;
}

/* Git may stumble over a folder that changes under it. */
static int scan(FileWatch *watch, Error *err) {
    int r = -EPROTO;

    for (int attempt = 0; r == -EPROTO && attempt < SCAN_ATTEMPTS; attempt++) {
        *err = (Error){0};
        r = scan_once(watch, err);
    }
    if (r < 0)
        return r;
    watch->needs_scan = false;
    change_note(watch, last_change(watch));
    return 0;
}

static bool batch_is_due(const FileWatch *watch, uint64_t now) {
    return watch->batch_began_usec && (now >= watch->batch_began_usec + BATCH_USEC ||
                                       watch->new_files.count + watch->new_folders.count >= BATCH_LIMIT);
}

static void batch_touch(FileWatch *watch, uint64_t now) {
    watch->batch_began_usec = watch->batch_began_usec ?: now;
    watch->batch_grew_usec = now;
}

static int batch_judge(FileWatch *watch, Error *err) {
    SCOPED(memory_release) char *stamps = stamps_read(watch);

    int r = watch->needs_scan || !text_equal(stamps, watch->stamps) ? scan(watch, err) : 0;
    if (r < 0)
        return r;
    strings_sort(&watch->new_folders);
    r = folders_descend(watch, &watch->new_folders, true, err);
    strings_sort(&watch->new_files);
    if (r >= 0)
        r = listing_filter(&watch->listing, &watch->new_files, err);
    if (r < 0 || watch->new_files.count > 0)
        change_note(watch, watch->batch_grew_usec);

    strings_release(&watch->new_files);
    strings_release(&watch->new_folders);
    watch->batch_began_usec = 0;
    return r == -EPROTO || (r >= 0 && watch->needs_scan) ? scan(watch, err) : r;
}

static void event_take(FileWatch *watch, const struct inotify_event *event, uint64_t now) {
    const char *folder = folders_path(&watch->folders, event->wd);
    bool top_left = folder && !*folder && event->mask & (IN_MOVE_SELF | IN_IGNORED);

    if (event->mask & IN_Q_OVERFLOW || top_left || (folder && event->len > 0 && name_sets_rules(event->name))) {
        watch->needs_scan = true;
        batch_touch(watch, now);
    }
    if (event->mask & IN_IGNORED)
        folders_forget(&watch->folders, event->wd);
    if (!folder || event->len == 0 || !repo_path_is_valid(event->name))
        return;

    SCOPED(memory_release) char *path = path_join(folder, event->name);
    /* darn makes each change by renaming a temporary file, and ends it with an event on one. */
    bool by_darn = text_after(event->name, ".darn-") || (event->cookie && event->cookie == watch->writer_cookie);
    if (by_darn) {
        watch->authors = (FileAuthors){.darn = true};
        watch->writer_cookie = event->cookie;
    }
    if (!(event->mask & IN_ISDIR) && listing_has(&watch->listing, path)) {
        watch->authors.others_last = !by_darn;
        change_note(watch, now);
    } else if (!(event->mask & IN_ISDIR)) {
        Strings *batch = &watch->new_files;
        if (batch->count == 0 || !text_equal(batch->items[batch->count - 1], path))
            strings_adopt(batch, MOVE(path));
        batch_touch(watch, now);
    } else if (event->mask & IN_MOVED_FROM) {
        if (folders_mark(&watch->folders, path) > 0)
            change_note(watch, now);
        folders_drop_marked(&watch->folders);
    } else if (event->mask & (IN_CREATE | IN_MOVED_TO)) {
        strings_adopt(&watch->new_folders, MOVE(path));
        batch_touch(watch, now);
    }
}

/* Reads what is queued, but not for ever: a build may write faster than this reads. */
static int events_read(FileWatch *watch, Error *err) {
    char bytes[64 * KIB] __attribute__((aligned(__alignof__(struct inotify_event))));

    for (int round = 0; round < 32; round++) {
        ssize_t size = read(watch->folders.fd, bytes, sizeof bytes);
        if (size < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : error_add(err, -errno, "cannot read file events");
        uint64_t now = monotonic_usec();
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const struct inotify_event *) (bytes + at);
            event_take(watch, event, now);
            at += (ssize_t) (sizeof *event + event->len);
        }
    }
    return 0;
}

static uint64_t rest_time(const FileWatch *watch) {
    return watch->pending ? MAX(watch->changed_usec + watch->idle_usec, watch->retry_usec) : UINT64_MAX;
}

/* Sleeps until there is an event or something is due, and deals with it. Returns 1 if the files are at rest. */
static int events_await(FileWatch *watch, uint64_t *poll_usec, Error *err) {
    uint64_t now = monotonic_usec(), wake = MIN(rest_time(watch), *poll_usec);

    if (watch->batch_began_usec)
        wake = MIN(wake, watch->batch_began_usec + BATCH_USEC);
    int wait_msec = wake > now ? (int) ((wake - now) / USEC_PER_MSEC) + 1 : 0;
    if (poll(&(struct pollfd){.fd = watch->folders.fd, .events = POLLIN}, 1, wait_msec) < 0 && errno != EINTR)
        return error_add(err, -errno, "cannot wait for file events");

    now = monotonic_usec();
    int r = events_read(watch, err);
    if (r < 0)
        return r;
    bool resting = now >= rest_time(watch);
    if (resting || now >= *poll_usec || batch_is_due(watch, now)) {
        *poll_usec = now + POLL_USEC;
        r = batch_judge(watch, err);
    }
    watch->rested_usec = now;
    return r < 0 ? r : resting && now >= rest_time(watch);
}

int files_wait(FileWatch *watch, Checkout *ret_checkout, Error *err) {
    for (uint64_t poll_usec = monotonic_usec() + POLL_USEC;;) {
        Checkout checkout = {0};

        int r = events_await(watch, &poll_usec, err);
        if (r == 0)
            continue;
        if (r > 0)
            r = checkout_open(watch->checkout.top, &checkout, err);
        if (r < 0)
            return r;
        if (!checkout.busy) {
            watch->pending = false;
            *ret_checkout = checkout;
            return 0;
        }
        checkout_release(&checkout);
        watch->retry_usec = monotonic_usec() + POLL_USEC;
    }
}

int files_disturbed(FileWatch *watch, Error *err) {
    int r = events_read(watch, err);
    if (r >= 0)
        r = batch_judge(watch, err);
    return r < 0 ? r : watch->pending && rest_time(watch) > watch->rested_usec;
}

FileAuthors files_authors(FileWatch *watch) {
    FileAuthors authors = watch->authors;

    watch->authors = (FileAuthors){0};
    return authors;
}

int files_cover(const FileWatch *watch, const char *path, Error *err) {
    SCOPED(strings_release) Strings paths = {0};
    const char *rest = text_after(path, watch->checkout.top);

    if (!rest || *rest != '/' || !repo_path_is_valid(rest + 1))
        return 0;
    strings_add(&paths, rest + 1);
    int r = listing_filter(&watch->listing, &paths, err);
    return r < 0 ? r : paths.count > 0;
}

int files_watch(const char *directory, uint64_t idle_usec, FileWatch **ret_watch, Error *err) {
    SCOPED(files_release) FileWatch *watch = xalloc(sizeof *watch);

    watch->idle_usec = idle_usec;
    watch->folders.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->folders.fd < 0 && errno == EMFILE)
        return error_set(err, -ENOSPC,
                         "the kernel allows no more file watchers: raise the sysctl fs.inotify.max_user_instances");
    if (watch->folders.fd < 0)
        return error_add(err, -errno, "cannot watch files");
    int r = checkout_open(directory, &watch->checkout, err);
    if (r >= 0)
        r = scan(watch, err);
    if (r < 0)
        return r;
    *ret_watch = MOVE(watch);
    return 0;
}

void files_free(FileWatch *watch) {
    if (!watch)
        return;
    checkout_release(&watch->checkout);
    listing_release(&watch->listing);
    for (size_t i = 0; i < watch->folders.count; i++)
        free(watch->folders.items[i].path);
    free(watch->folders.items);
    fd_release(&watch->folders.fd);
    strings_release(&watch->polled);
    strings_release(&watch->new_files);
    strings_release(&watch->new_folders);
    free(watch->stamps);
    free(watch);
}
