#include "job/repair/fix_history.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/survey.h"
#include "stages/common/job_events.h"
#include "stages/guard/flags/flags.h"

#define KEEP_USEC (30 * USEC_PER_DAY)
#define RECORD_SIZE_LIMIT (8 * MIB)
enum { KEEP_COUNT = 200, RECALL_COUNT = 32 };

static char *folder_of(const char *state, const char *kind) {
    return xformat("%s/%s-%u", state, kind, (unsigned) geteuid());
}

static uint64_t modified_usec(const char *path) {
    struct stat status;

    if (lstat(path, &status) < 0)
        return 0;
    return (uint64_t) status.st_mtim.tv_sec * USEC_PER_SEC + (uint64_t) status.st_mtim.tv_nsec / 1000;
}

static int newer_first(const void *a, const void *b) {
    uint64_t first = modified_usec(*(char *const *) a), second = modified_usec(*(char *const *) b);
    return (first < second) - (first > second);
}

/* The paths in the folder whose names have the prefix, newest first. None unless the folder is the caller's own. */
static void folder_list(const char *state, const char *kind, const char *prefix, Strings *out) {
    SCOPED(memory_release) char *folder = folder_of(state, kind);
    SCOPED(strings_release) Strings names = {0};
    struct stat status;

    if (lstat(folder, &status) < 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return;
    (void) directory_list(AT_FDCWD, folder, &names, IGNORE_ERROR("then nothing is recalled"));
    FOR_EACH_STRING (name, &names)
        if (text_after(name, prefix))
            strings_adopt(out, xformat("%s/%s", folder, name));
    if (out->count > 0)
        qsort(out->items, out->count, sizeof *out->items, newer_first);
}

void history_prune(const char *state) {
    static const char *const kinds[] = {"patches", "replays", "transcripts"};

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        SCOPED(strings_release) Strings paths = {0};

        folder_list(state, kinds[i], "", &paths);
        for (size_t j = 0; j < paths.count; j++)
            if (j >= KEEP_COUNT || modified_usec(paths.items[j]) + KEEP_USEC < realtime_usec())
                (void) tree_remove(AT_FDCWD, paths.items[j], IGNORE_ERROR("the next run tries again"));
    }
}

json_t *history_replays(const char *state, const char *top) {
    SCOPED(strings_release) Strings paths = {0};
    json_t *replays = json_array();

    folder_list(state, "replays", text_digest(top).hex, &paths);
    for (size_t i = 0; i < paths.count && i < RECALL_COUNT; i++) {
        json_t *record = NULL;
        if (json_file_read(AT_FDCWD, paths.items[i], RECORD_SIZE_LIMIT, &record, IGNORE_ERROR("one replay less")) >= 0)
            json_array_append_new(replays, record);
    }
    return replays;
}

char *history_transcripts(const char *state) {
    SCOPED(memory_release) char *folder = folder_of(state, "transcripts");
    return xformat("%s/%s-%d", folder, timestamp_text(realtime_usec()).text, (int) getpid());
}

void history_record(const char *state, const char *top, const char *fingerprint, const Candidate *winner) {
    SCOPED(memory_release) char *folder = folder_of(state, "replays");
    SCOPED(memory_release)
    char *path = xformat("%s/%s-%s-%.16s.json", folder, text_digest(top).hex, fingerprint, winner->summary.digest);
    SCOPED(json_release)
    json_t *record =
        json_pack("{s:s, s:s, s:o, s:o, s:o}", "fingerprint", fingerprint, "fixer", winner->name, "flags",
                  flags_to_json(winner->flags), "flag_reasons", json_incref(winner->flag_reasons) ?: json_array(),
                  "patch", patch_to_json(&winner->patch));
    SCOPED(buffer_release) Buffer text = {0};
    Error err = {0};

    json_append_line(&text, record);
    if (text.size <= RECORD_SIZE_LIMIT && (directory_create(AT_FDCWD, folder, 0700, &err) < 0 ||
                                           file_replace(AT_FDCWD, path, text.data, text.size, 0600, &err) < 0))
        job_note("This patch cannot be kept for a replay: %s", err.message);
}
