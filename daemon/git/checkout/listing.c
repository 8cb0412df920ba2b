#include "git/checkout/listing.h"

#include <fnmatch.h>

#include "base/fs.h"
#include "base/text.h"
#include "git/objects.h"

#define NESTING_LIMIT 16
#define FILE_LIMIT 5000000

static int files_order(const void *a, const void *b) {
    return strcmp(((const ListedFile *) a)->path, ((const ListedFile *) b)->path);
}

/* Reads the indented lines that `ls-files --debug` puts after a name, and returns their end. If their form is not the
 * known one, the stamp matches no file, which costs only time. */
static const char *stamp_parse(const char *text, FileStamp *ret_stamp) {
    const char *end = text;
    char lines[256];

    while (*end == ' ' && strchr(end, '\n'))
        end = strchr(end, '\n') + 1;
    snprintf(lines, sizeof lines, "%.*s", (int) (end - text), text);
    /* NOLINTNEXTLINE(cert-err34-c): a wrong number only makes the file be read. */
    if (sscanf(lines, " ctime: %u:%u mtime: %u:%u dev: %*u ino: %u uid: %*u gid: %*u size: %u", &ret_stamp->changed_sec,
               &ret_stamp->changed_nsec, &ret_stamp->modified_sec, &ret_stamp->modified_nsec, &ret_stamp->inode,
               &ret_stamp->size) != 6)
        *ret_stamp = (FileStamp){0};
    return end;
}

/* Each record is "MODE ID STAGE\tPATH\0" and a stamp. A file that was modified in the second in which the index was
 * written may have changed again unseen. */
static void index_parse(Listing *listing, const Buffer *records, const char *prefix, time_t index_time) {
    for (const char *at = buffer_text(records), *tab; (tab = strchr(at, '\t'));) {
        const char *name = tab + 1, *next = name + strlen(name);
        char *id = NULL;
        ListedFile file = {.mode = (EntryMode) strtoul(at, &id, 8)};

        at = next < records->data + records->size ? stamp_parse(next + 1, &file.stamp) : next;
        if (file.mode == ENTRY_DIRECTORY || !repo_path_is_valid(name))
            continue;
        bool settled = file.mode == ENTRY_OTHER || file.stamp.modified_sec < index_time;
        if (tab - id == GIT_OID_HEXSZ + 3 && tab[-1] == '0')
            memcpy(file.staged.hex, id + 1, GIT_OID_HEXSZ);
        if (settled)
            file.id = file.staged;
        file.path = xformat("%s%s", prefix, name);
        *ARRAY_PUSH(listing->files, listing->count) = file;
    }
}

/* The index has what a filter made of such a file, not its bytes. */
static int filtered_forget(const View *view, ListedFile *files, size_t count, const char *prefix, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    int r = view_list(view, WORDS("ls-files", "-z", "--", ".", ":(exclude,attr:!filter !working-tree-encoding)"),
                      &names, err);
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s%s", prefix, name);
        size_t at = path_position(files, count, sizeof(ListedFile), path);
        if (at < count && text_equal(files[at].path, path) && files[at].mode != ENTRY_OTHER)
            files[at].id = (ObjectId){0};
    }
    return r;
}

static int tracked_read(Listing *listing, const View *view, const char *prefix, Error *err) {
    SCOPED(buffer_release) Buffer records = {0};
    SCOPED(memory_release) char *index = NULL;
    GitCall call = view_call(view, WORDS("ls-files", "-z", "--stage", "--debug"));
    size_t first = listing->count;
    struct stat status;

    int r = view_git_path(view, "index", &index, err);
    if (r < 0)
        return r;
    time_t index_time = stat(index, &status) < 0 ? 0 : status.st_mtime;
    r = program_run(&call, &records, err);
    if (r < 0)
        return r;
    index_parse(listing, &records, prefix, index_time);
    return listing->count > first ? filtered_forget(view, listing->files + first, listing->count - first, prefix, err)
                                  : 0;
}

static bool folder_has_files(const char *top, const char *path) {
    SCOPED(fd_release) int top_fd = open(top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    SCOPED(fd_release) int fd = open_beneath(top_fd, path, O_PATH | O_DIRECTORY, 0);
    SCOPED(strings_release) Strings names = {0};

    return fd >= 0 && directory_list(fd, ".", &names, IGNORE_ERROR("it counts as empty")) >= 0 && names.count > 0;
}

/* The writer has such a file beside each one that it is replacing. */
static bool file_is_in_transit(const char *path) {
    return fnmatch(".darn-*.draft", path_name(path), 0) == 0 || fnmatch(".darn-*.spare", path_name(path), 0) == 0;
}

/* Lists one repository's own files, and appends the prefixes of those directly inside it. */
static int repository_read(Listing *listing, const View *view, const char *prefix, Strings *out_nested, Error *err) {
    SCOPED(strings_release) Strings others = {0};
    size_t first = listing->count;

    int r = view->git_dir ? tracked_read(listing, view, prefix, err) : 0;
    if (r >= 0)
        r = view_list(view, WORDS("ls-files", "-z", "--others", "--exclude-standard"), &others, err);
    if (r < 0)
        return r;

    for (size_t i = first; i < listing->count; i++) {
        ListedFile *file = &listing->files[i];
        if (file->mode == ENTRY_OTHER && folder_has_files(view->top, file->path + strlen(prefix))) {
            strings_adopt(out_nested, xformat("%s/", file->path));
            file->mode = ENTRY_ABSENT;
        }
    }
    FOR_EACH_STRING (name, &others) {
        if (text_ends_with(name, "/"))
            strings_adopt(out_nested, xformat("%s%s", prefix, name));
        else if (repo_path_is_valid(name) && !file_is_in_transit(name))
            ARRAY_PUSH(listing->files, listing->count)->path = xformat("%s%s", prefix, name);
    }
    strings_sort(out_nested);
    return listing->count > FILE_LIMIT ? error_set(err, -EFBIG, "it has more than %d files", FILE_LIMIT) : 0;
}

static int repositories_read(Listing *listing, const Checkout *checkout, const char *prefix, int depth, Error *err) {
    SCOPED(memory_release) char *joined = xformat("%s/%s", checkout->top, prefix), *top = path_absolute(joined);
    SCOPED(strings_release) Strings nested = {0};

    if (depth > NESTING_LIMIT)
        return error_set(err, -ELOOP, "'%s' lies more than %d repositories deep", top, NESTING_LIMIT);
    ListedRepository *repository = ARRAY_PUSH(listing->repositories, listing->repository_count);
    repository->prefix = xstrdup(prefix);
    int r = view_open(top, depth == 0 ? checkout->managed : view_is_repository(top), &repository->view, err);
    if (r >= 0)
        r = repository_read(listing, &repository->view, prefix, &nested, err);
    if (r < 0)
        return error_add(err, r, "cannot list the files of '%s'", top);
    for (size_t i = 0; r >= 0 && i < nested.count; i++)
        r = repositories_read(listing, checkout, nested.items[i], depth + 1, err);
    return r;
}

int listing_read(const Checkout *checkout, Listing *ret_listing, Error *err) {
    *ret_listing = (Listing){0};
    int r = repositories_read(ret_listing, checkout, "", 0, err);
    if (r < 0 || ret_listing->count == 0)
        return r;

    /* A file with a conflict is in the index up to three times. */
    ListedFile *files = ret_listing->files;
    size_t kept = 1;
    qsort(files, ret_listing->count, sizeof *files, files_order);
    for (size_t i = 1; i < ret_listing->count; i++) {
        if (text_equal(files[i].path, files[kept - 1].path))
            free(files[i].path);
        else
            files[kept++] = files[i];
    }
    ret_listing->count = kept;
    return 0;
}

void listing_release(Listing *listing) {
    for (size_t i = 0; i < listing->count; i++)
        free(listing->files[i].path);
    for (size_t i = 0; i < listing->repository_count; i++) {
        free(listing->repositories[i].prefix);
        view_release(&listing->repositories[i].view);
    }
    free(listing->files);
    free(listing->repositories);
    *listing = (Listing){0};
}

const ListedFile *listing_find(const Listing *listing, const char *path) {
    size_t at = path_position(listing->files, listing->count, sizeof(ListedFile), path);
    return at < listing->count && text_equal(listing->files[at].path, path) ? &listing->files[at] : NULL;
}

bool listing_has(const Listing *listing, const char *path) {
    if (listing_find(listing, path))
        return true;

    SCOPED(memory_release) char *folder = xformat("%s/", path);
    size_t at = path_position(listing->files, listing->count, sizeof(ListedFile), folder);
    return at < listing->count && text_after(listing->files[at].path, folder);
}

static size_t repository_of(const Listing *listing, const char *path) {
    size_t index = listing->repository_count - 1;
    while (index > 0 && !text_after(path, listing->repositories[index].prefix))
        index--;
    return index;
}

int listing_filter(const Listing *listing, Strings *paths, Error *err) {
    SCOPED(memory_release) Strings *questions = xalloc(listing->repository_count * sizeof *questions);
    SCOPED(strings_release) Strings ignored = {0};
    int r = 0;

    FOR_EACH_STRING (path, paths) {
        size_t index = repository_of(listing, path);
        if (!listing_has(listing, path))
            strings_add(&questions[index], path + strlen(listing->repositories[index].prefix));
    }
    for (size_t i = 0; i < listing->repository_count; i++) {
        SCOPED(strings_release) Strings answers = {0};
        if (r >= 0)
            r = view_ignored(&listing->repositories[i].view, &questions[i], &answers, err);
        FOR_EACH_STRING (name, &answers)
            strings_adopt(&ignored, xformat("%s%s", listing->repositories[i].prefix, name));
        strings_release(&questions[i]);
    }
    strings_sort(&ignored);
    strings_subtract(paths, &ignored);
    return r;
}
