#include "stages/promote/worktree/journal.h"

#include <inttypes.h>
#include <sys/random.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "git/repo.h"

#define STEPS_FILE "steps.json"
#define PROGRESS_FILE "progress"
#define PROGRESS_SIZE 32
#define JOURNAL_LIMIT (2 * GIB)

static const char *const phase_names[PHASE_COUNT] = {"applying", "applied", "undoing", "undone"};

static json_t *version_to_json(const Version *version) {
    return json_pack("{s:i, s:o, s:i, s:I, s:I}", "mode", (int) version->entry.mode, "content",
                     json_bytes(version->entry.content.data, version->entry.content.size), "permissions",
                     (int) version->permissions, "owner", (json_int_t) version->owner, "group",
                     (json_int_t) version->group);
}

static Version version_from_json(const json_t *value) {
    Version version = {
        .entry.mode = (EntryMode) json_get_int(value, "mode"),
        .permissions = (mode_t) json_get_int(value, "permissions"),
        .owner = (uid_t) json_get_int(value, "owner"),
        .group = (gid_t) json_get_int(value, "group"),
    };
    json_bytes_read(json_object_get(value, "content"), &version.entry.content);
    return version;
}

static int steps_store(const Journal *journal, int dir_fd, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    json_t *steps = json_array();

    for (size_t i = 0; i < journal->count; i++) {
        const JournalStep *step = &journal->steps[i];
        json_array_append_new(steps,
                              json_pack("{s:o, s:o, s:o}", "path", json_bytes(step->path, strlen(step->path)), "before",
                                        version_to_json(&step->before), "after", version_to_json(&step->after)));
    }
    SCOPED(json_release)
    json_t *record =
        json_pack("{s:o, s:s, s:o}", "directory", json_bytes(journal->directory, strlen(journal->directory)), "token",
                  journal->token, "steps", steps);
    json_append_line(&text, record);
    if (text.size > JOURNAL_LIMIT)
        return error_set(err, -EFBIG, "it would pass the limit of %s", size_text(JOURNAL_LIMIT).text);
    return file_replace(dir_fd, STEPS_FILE, text.data, text.size, 0600, err);
}

int journal_create(Journal *journal, const char *folder, Error *err) {
    uint64_t chance = 0;
    if (getrandom(&chance, sizeof chance, 0) < 0)
        return error_add(err, -errno, "cannot name the journal");
    snprintf(journal->token, sizeof journal->token, "%016" PRIx64, chance);

    int r = directory_create(AT_FDCWD, folder, 0700, err);
    if (r < 0)
        return r;
    SCOPED(fd_release) int dir_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return error_add(err, -errno, "cannot open '%s'", folder);
    if (faccessat(dir_fd, STEPS_FILE, F_OK, 0) == 0)
        return error_set(err, -EEXIST, "'%s' holds a journal already", folder);

    /* The steps come last: once they are there, the journal is whole. */
    journal->progress_fd = openat(dir_fd, PROGRESS_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    r = journal->progress_fd < 0 ? -errno : journal_advance(journal, PHASE_APPLYING, 0, err);
    if (r >= 0)
        r = steps_store(journal, dir_fd, err);
    if (r >= 0)
        r = directory_sync(dir_fd, "..", err);
    return r < 0 ? error_add(err, r, "cannot write the journal '%s'", folder) : 0;
}

static bool progress_load(Journal *journal) {
    char text[PROGRESS_SIZE + 1] = "", *word = NULL;

    if (pread(journal->progress_fd, text, PROGRESS_SIZE, 0) != PROGRESS_SIZE)
        return false;
    journal->started = strtoul(text, &word, 10);
    for (journal->phase = 0; journal->phase < PHASE_COUNT; journal->phase++)
        if (*word && text_after(word + 1, phase_names[journal->phase]))
            return journal->started <= journal->count;
    return false;
}

int journal_load(Journal *journal, const char *folder, Error *err) {
    SCOPED(memory_release)
    char *steps = xformat("%s/" STEPS_FILE, folder), *progress = xformat("%s/" PROGRESS_FILE, folder);
    SCOPED(json_release) json_t *record = NULL;

    if (access(steps, F_OK) < 0 && errno == ENOENT)
        return 0;
    int r = json_file_read(AT_FDCWD, steps, JOURNAL_LIMIT, &record, err);
    if (r >= 0 && (journal->progress_fd = open(progress, O_RDWR | O_CLOEXEC)) < 0)
        r = -errno;
    if (r < 0)
        return error_add(err, r, "cannot read the journal '%s'", folder);

    journal->directory = json_bytes_text(record, "directory");
    snprintf(journal->token, sizeof journal->token, "%s", json_get_label(record, "token"));
    bool sound = *journal->directory == '/' && text_is_name(journal->token);
    FOR_EACH_ITEM (item, json_object_get(record, "steps")) {
        JournalStep *step = ARRAY_PUSH(journal->steps, journal->count);
        *step = (JournalStep){json_bytes_text(item, "path"), version_from_json(json_object_get(item, "before")),
                              version_from_json(json_object_get(item, "after"))};
        sound = sound && repo_path_is_valid(step->path);
    }
    return sound && progress_load(journal) ? 1 : error_set(err, -EBADMSG, "the journal '%s' is damaged", folder);
}

int journal_advance(Journal *journal, Phase phase, size_t started, Error *err) {
    SCOPED(memory_release) char *text = xformat("%020zu %-10s\n", started, phase_names[phase]);

    journal->phase = phase;
    journal->started = started;
    errno = ENOSPC;
    if (pwrite(journal->progress_fd, text, PROGRESS_SIZE, 0) != PROGRESS_SIZE || fdatasync(journal->progress_fd) < 0)
        return error_add(err, -errno, "cannot record progress");
    return 0;
}

void journal_release(Journal *journal) {
    for (size_t i = 0; i < journal->count; i++) {
        free(journal->steps[i].path);
        entry_release(&journal->steps[i].before.entry);
        entry_release(&journal->steps[i].after.entry);
    }
    free(journal->steps);
    free(journal->directory);
    fd_release(&journal->progress_fd);
    *journal = (Journal){.progress_fd = -1};
}
