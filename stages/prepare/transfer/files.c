#include "stages/prepare/transfer/files.h"

#include "stages/common/interrupt.h"
#include "stages/common/paths.h"

bool survey_is_full(const Survey *survey) {
    return survey->bounded && (survey->size > IGNORED_SIZE_LIMIT || survey->count > IGNORED_COUNT_LIMIT);
}

void survey_add(Survey *survey, const char *path) {
    SCOPED(strings_release) Strings names = {0};
    struct stat status;

    if (survey_is_full(survey) || !path_is_clean(path) ||
        fstatat(survey->dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        entry_mode_of(status.st_mode) == ENTRY_OTHER || (survey->skips && survey->skips(survey, path, &status)))
        return;
    if (S_ISDIR(status.st_mode) && directory_list(survey->dir_fd, path, &names, IGNORE_ERROR("a checkout is live")) < 0)
        return;
    if (names.count == 0) {
        strings_add(&survey->paths, path);
        survey->size += (uint64_t) status.st_size;
        survey->count++;
    }
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *child = path_within(path, name);
        survey_add(survey, child);
    }
}

static int upload_path(SandboxUpload *upload, int dir_fd, const char *path, Error *err) {
    SCOPED(fd_release) int fd = open_beneath(dir_fd, path, O_RDONLY | O_NONBLOCK, 0);
    SCOPED(entry_release) Entry entry = {0};
    struct stat status;

    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return sandbox_upload_file(upload, path, fd, err);
    if (entry_read(dir_fd, path, PATH_MAX, &entry, IGNORE_ERROR("a checkout is live")) < 0 ||
        (entry.mode != ENTRY_LINK && entry.mode != ENTRY_DIRECTORY))
        return 0;
    return sandbox_upload_entry(upload, path, entry.mode, buffer_text(&entry.content), entry.content.size, err);
}

int survey_upload(const Survey *survey, SandboxUpload *upload, Error *err) {
    FOR_EACH_STRING (path, &survey->paths) {
        int r = interrupt_check(err);
        if (r >= 0)
            r = upload_path(upload, survey->dir_fd, path, err);
        if (r < 0)
            return r;
    }
    return 0;
}

void survey_release(Survey *survey) {
    fd_release(&survey->dir_fd);
    strings_release(&survey->paths);
}
