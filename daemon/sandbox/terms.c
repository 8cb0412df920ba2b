#include "sandbox/terms.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>

#include "base/fs.h"

#define FILE_LIMIT (16 * MIB)
#define FILE_MODE 0644
#define PASSWD_SPACE (16 * KIB)

int terms_read(const char *folder, const char *file, json_t **ret_document, struct stat *ret_status, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/%s", folder, file);
    SCOPED(fd_release) int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    SCOPED(buffer_release) Buffer text = {0};
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_add(err, -errno, "cannot read '%s'", path);
    if (ret_status)
        *ret_status = status;
    if (!S_ISREG(status.st_mode))
        return error_set(err, -EINVAL, "'%s' is not a regular file", path);

    SCOPED(memory_release) char *link = xformat("/proc/self/fd/%d", fd);
    SCOPED(fd_release) int content_fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int r = content_fd < 0 ? -errno : fd_read_all(content_fd, FILE_LIMIT, &text);
    if (r >= 0)
        r = json_parse(buffer_text(&text), text.size, ret_document, err);
    return r < 0 ? error_add(err, r, "cannot read '%s'", path) : 0;
}

int terms_write(const char *folder, const char *file, const json_t *document, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/%s", folder, file);
    SCOPED(json_release) json_t *old = NULL;
    struct stat status = {0};

    if (terms_read(folder, file, &old, &status, IGNORE_ERROR("it is written then")) >= 0 &&
        status.st_uid == geteuid() && (status.st_mode & 0777) == FILE_MODE && json_equal(old, document))
        return 0;
    int r = json_file_replace(AT_FDCWD, path, document, FILE_MODE, err);
    if (r >= 0 && fchmodat(AT_FDCWD, path, FILE_MODE, AT_SYMLINK_NOFOLLOW) < 0)
        return error_add(err, -errno, "cannot share '%s'", path);
    return r;
}

/* The numbers hold while the names cannot be looked up, and the names for a user who was added since. */
json_t *terms_profile_of(const json_t *terms, uid_t uid) {
    const json_t *profiles = json_object_get(terms, "profiles");
    struct passwd entry, *found = NULL;

    if (uid == 0 || json_array_size(profiles) == 0)
        return NULL;
    FOR_EACH_ITEM (profile, profiles)
        FOR_EACH_ITEM (number, json_object_get(profile, "uids"))
            if (json_integer_value(number) == uid)
                return profile;

    SCOPED(memory_release) char *space = xalloc(PASSWD_SPACE);
    (void) getpwuid_r(uid, &entry, space, PASSWD_SPACE, &found);
    FOR_EACH_ITEM (profile, found ? profiles : NULL)
        if (json_has_string(json_object_get(profile, "users"), found->pw_name))
            return profile;
    return NULL;
}

ShortText terms_today(void) {
    ShortText day;
    snprintf(day.text, sizeof day.text, "%" PRIu64, realtime_usec() / USEC_PER_DAY);
    return day;
}

void terms_secrets(const json_t *terms, Strings *out) {
    FOR_EACH_ITEM (item, json_object_get(terms, "secret_files")) {
        const char *path = json_string_value(item) ?: "";
        SCOPED(memory_release) char *real = *path == '/' ? realpath(path, NULL) ?: xstrdup(path) : NULL;
        if (real && path_is_clean(real + 1))
            strings_adopt(out, MOVE(real));
    }
}
