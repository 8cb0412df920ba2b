/* Moves files and output in and out of a fork. */
#include <sys/param.h>

#include "base/quantity.h"
#include "stages/prepare/workspace.h"

#define FILE_LIMIT (32 * MIB)

int fork_write(Fork *fork, const PatchFile *files, size_t count, Error *err) {
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;

    int r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = sandbox_upload_entry(upload, files[i].path, files[i].after.mode, buffer_text(&files[i].after.content),
                                 files[i].after.content.size, err);
    return r < 0 ? r : sandbox_upload_finish(upload, err);
}

typedef struct Collector {
    Buffer *out;
    size_t room;
    bool cut;
} Collector;

static void collector_write(void *userdata, int fd, const char *data, size_t size) {
    Collector *collector = userdata;
    size_t taken = MIN(size, collector->room);

    if (fd != STDOUT_FILENO)
        return;
    buffer_append(collector->out, data, taken);
    collector->room -= taken;
    collector->cut |= taken < size;
}

int fork_output(Fork *fork, const char *script, size_t limit, Buffer *out, Error *err) {
    SCOPED(memory_release) char *bounded = xformat("{ %s\n} | head -c %zu", script, limit + 1);
    Collector collector = {.out = out, .room = limit};
    SandboxResult result;
    SandboxCommand command = {
        .argv = (const char *[]){"/bin/sh", "-c", bounded, NULL},
        .timeout_usec = USEC_PER_MINUTE,
        .on_output = collector_write,
        .userdata = &collector,
    };

    int r = sandbox_exec(fork->client, fork->name.text, &command, &result, err);
    return r < 0 ? error_add(err, r, "the sandbox failed") : collector.cut || result.end != SANDBOX_EXITED;
}

/* Returns 1 and gives the file as 'source' has it, if the fork has it otherwise. One that is too large is left alone.
 */
static int difference_read(Fork *fork, const char *source, const char *path, Entry *ret_entry, Error *err) {
    SCOPED(entry_release) Entry own = {0};
    Error cause = {0};

    int r = sandbox_read(fork->client, source, path, FILE_LIMIT, ret_entry, &cause);
    if (r >= 0)
        r = sandbox_read(fork->client, fork->name.text, path, FILE_LIMIT, &own, &cause);
    if (r < 0)
        return r == -EFBIG ? 0 : error_set(err, r, "%s", cause.message);
    return !entry_equal(&own, ret_entry) && ret_entry->mode != ENTRY_DIRECTORY && ret_entry->mode != ENTRY_OTHER;
}

int fork_keep_differing(Fork *fork, const char *other, Strings *paths, Error *err) {
    SCOPED(strings_release) Strings all = MOVE(*paths);

    FOR_EACH_STRING (path, &all) {
        SCOPED(entry_release) Entry entry = {0};
        int r = difference_read(fork, other, path, &entry, err);
        if (r < 0)
            return r;
        if (r > 0)
            strings_add(paths, path);
    }
    return 0;
}

int fork_copy_files(Fork *fork, const char *source, const Strings *paths, Error *err) {
    int copied = 0;

    FOR_EACH_STRING (path, paths) {
        SCOPED(entry_release) Entry entry = {0};
        int r = difference_read(fork, source, path, &entry, err);
        copied += r > 0;
        if (r < 0 || (r > 0 && (r = fork_write(fork, &(PatchFile){path, .after = entry}, 1, err)) < 0))
            return r;
    }
    return copied;
}

int fork_open_restored(const Fork *left, const Strings *written, const char *source, Fork *ret_fork, Error *err) {
    SCOPED(strings_release) Strings edited = {0};

    int r = fork_open(left->workspace, left->name.text, ret_fork, err);
    for (size_t i = 0; r >= 0 && i < written->count; i++) {
        SCOPED(entry_release) Entry entry = {0};
        if (repo_read(ret_fork->repo, &left->workspace->spec.commit, written->items[i], 0, &entry,
                      IGNORE_ERROR("it is there, and not empty")) < 0 ||
            entry.mode != ENTRY_ABSENT)
            strings_add(&edited, written->items[i]);
    }
    return r < 0 ? r : fork_copy_files(ret_fork, source, &edited, err);
}
