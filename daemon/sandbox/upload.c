/* The sending side of an upload: one buffered stream, answered once at its end. */
#include <limits.h>

#include "base/fs.h"
#include "sandbox/connection.h"

struct SandboxUpload {
    SandboxClient *client;
    bool ended;
    Error failure; /* Set once a file was sent only in part. */
};

int sandbox_upload_begin(SandboxClient *client, const char *name, SandboxUpload **ret_upload, Error *err) {
    int r = connection_call(client, request_new("upload", name), (ReplySink){0}, NULL, err);
    if (r < 0)
        return r;
    client->uploading = true;
    *ret_upload = xalloc(sizeof **ret_upload);
    (*ret_upload)->client = client;
    return 0;
}

static int entry_start(SandboxUpload *upload, const char *path, WireEntry entry, const char *target, size_t size,
                       Error *err) {
    SCOPED(buffer_release) Buffer frame = {0};

    if (upload->ended)
        return error_set(err, -EINVAL, "cannot upload '%s': the upload has ended", path);
    if (!path_is_clean(path))
        return error_set(err, -EINVAL, "cannot upload '%s': it is not a plain path inside the project", path);
    buffer_append(&frame, &entry, sizeof entry);
    buffer_append(&frame, path, strlen(path) + 1);
    if (size > 0)
        buffer_append(&frame, target, size);
    wire_put(&upload->client->wire, FRAME_ENTRY, frame.data, frame.size);
    return wire_put_data(&upload->client->wire, NULL, 0, err);
}

int sandbox_upload_entry(SandboxUpload *upload, const char *path, EntryMode mode, const char *data, size_t size,
                         Error *err) {
    /* Git checks a submodule out as an empty folder, too. */
    WireEntry entry = {.mtime_nsec = UTIME_OMIT, .mode = mode == ENTRY_OTHER ? ENTRY_DIRECTORY : mode};

    if (mode == ENTRY_LINK && (size == 0 || size >= PATH_MAX || memchr(data, '\0', size)))
        return error_set(err, -EINVAL, "cannot upload the link '%s': its target is not a path", path);
    int r = entry_start(upload, path, entry, data, mode == ENTRY_LINK ? size : 0, err);
    return r < 0 || !S_ISREG(mode) ? r : wire_put_data(&upload->client->wire, data, size, err);
}

int sandbox_upload_file(SandboxUpload *upload, const char *path, int fd, Error *err) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_add(err, -errno, "cannot read '%s'", path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, -EINVAL, "cannot upload '%s': it is not a regular file", path);

    WireEntry entry = {status.st_mtim.tv_sec, (int32_t) status.st_mtim.tv_nsec, status.st_mode};
    int r = entry_start(upload, path, entry, NULL, 0, err);
    /* Stopping at the size seen first keeps a growing log from holding the upload up for ever. */
    for (off_t done = 0; r >= 0 && done < status.st_size;) {
        char chunk[WIRE_CHUNK];
        ssize_t size = TEMP_FAILURE_RETRY(pread(fd, chunk, sizeof chunk, done));
        if (size == 0)
            break;
        if (size < 0) {
            r = error_add(err, -errno, "cannot read '%s'", path);
            upload->failure = *err;
            break;
        }
        done += size;
        r = wire_put_data(&upload->client->wire, chunk, (size_t) size, err);
    }
    return r;
}

int sandbox_upload_finish(SandboxUpload *upload, Error *err) {
    if (!upload->ended) {
        upload->ended = true;
        upload->client->uploading = false;
        wire_put(&upload->client->wire, FRAME_END, NULL, 0);
        Error cause = {0};
        if (connection_reply(upload->client, (ReplySink){0}, NULL, &cause) < 0)
            upload->failure = cause;
    }
    if (upload->failure.code != 0)
        *err = upload->failure;
    return upload->failure.code;
}

void sandbox_upload_free(SandboxUpload *upload) {
    if (upload && !upload->ended)
        (void) sandbox_upload_finish(upload, IGNORE_ERROR("it is abandoned"));
    free(upload);
}
