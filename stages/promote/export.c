#include "stages/promote/export.h"

#include "base/fs.h"
#include "stages/prepare/supply.h"

/* Opens the folder 'path' below top_fd, making it and its parents if need be. */
static int folder_open(int top_fd, const char *path) {
    int fd = open_beneath(top_fd, path, O_PATH | O_DIRECTORY, 0);
    if (fd != -ENOENT || strcmp(path, ".") == 0)
        return fd;

    SCOPED(memory_release) char *parent = path_parent(path);
    SCOPED(fd_release) int parent_fd = folder_open(top_fd, parent);
    if (parent_fd < 0)
        return parent_fd;
    return mkdirat(parent_fd, path_name(path), 0777) < 0 ? -errno : open_beneath(top_fd, path, O_PATH | O_DIRECTORY, 0);
}

static int entry_create(int dir_fd, const char *name, const Entry *entry) {
    if (entry->mode == ENTRY_LINK)
        return symlinkat(buffer_text(&entry->content), dir_fd, name) < 0 ? -errno : 0;
    if (!S_ISREG(entry->mode))
        return mkdirat(dir_fd, name, 0777) < 0 ? -errno : 0;

    SCOPED(fd_release)
    int fd = open_beneath(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL, entry->mode == ENTRY_EXECUTABLE ? 0777 : 0666);
    return fd < 0 ? fd : fd_write_all(fd, entry->content.data, entry->content.size);
}

static int export_entry(void *userdata, const char *path, const Entry *entry, Error *err) {
    SCOPED(memory_release) char *parent = path_parent(path);
    SCOPED(fd_release) int dir_fd = folder_open(*(int *) userdata, parent);

    int r = dir_fd < 0 ? dir_fd : entry_create(dir_fd, path_name(path), entry);
    return r < 0 ? error_add(err, r, "cannot write '%s'", path) : 0;
}

static int export_commit(Repo *repo, const ContentSource *source, const ObjectId *commit, const char *path,
                         Error *err) {
    SCOPED(fd_release) int fd = mkdir(path, 0777) < 0 ? -1 : open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_add(err, -errno, "cannot create '%s'", path);

    int r = content_visit(repo, source, NULL, commit, &(ContentVisitor){.file = export_entry, .userdata = &fd}, err);
    return r < 0 ? error_add(err, r, "exporting to '%s'", path) : 0;
}

int export_stage(const StageRun *run, const char *path, Error *err) {
    ContentSource source = supply_for_commit(run->repo, run->project, json_get_text(run->incident, "ref"), &run->base);
    return export_commit(run->repo, &source, &run->head, path, err);
}

int export_again(const StageRun *run, const ObjectId *commit, const char *path, Error *err) {
    ContentSource source = supply_of(&(WorkspaceSpec){.repo = run->repo, .project = run->project}, ORIGIN_TRUSTED);
    return export_commit(run->repo, &source, commit, path, err);
}
