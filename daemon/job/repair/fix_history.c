#include "job/repair/fix_history.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/survey.h"
#include "stages/common/job_events.h"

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
    (void) directory_list(AT_FDCWD, folder, &names, &(Error){0});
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
                (void) tree_remove(AT_FDCWD, paths.items[j], &(Error){0});
    }
}

json_t *history_recall(const char *state, const char *top) {
    SCOPED(memory_release) char *transcripts = folder_of(state, "transcripts");
    SCOPED(memory_release)
    char *own = xformat("%s/%s-%d", transcripts, timestamp_text(realtime_usec()).text, (int) getpid());
    SCOPED(strings_release) Strings paths = {0};
    json_t *replays = json_array();

    folder_list(state, "replays", text_digest(top).hex, &paths);
    for (size_t i = 0; i < paths.count && i < RECALL_COUNT; i++) {
        SCOPED(buffer_release) Buffer text = {0};
        json_t *record = NULL;

        if (file_read(AT_FDCWD, paths.items[i], RECORD_SIZE_LIMIT, &text, &(Error){0}) >= 0 &&
            json_parse(text.data, text.size, &record, &(Error){0}) >= 0)
            json_array_append_new(replays, record);
    }
    return json_pack("{s:o, s:o}", "replays", replays, "transcripts", json_text(own));
}

static void record_save(const char *state, const char *top, const json_t *record, const char *digest) {
    SCOPED(memory_release) char *folder = folder_of(state, "replays");
    SCOPED(memory_release)
    char *path =
        xformat("%s/%s-%s-%.16s.json", folder, text_digest(top).hex, json_get_label(record, "fingerprint"), digest);
    SCOPED(buffer_release) Buffer text = {0};
    Error err = {0};

    json_append_line(&text, record);
    if (text.size <= RECORD_SIZE_LIMIT && (directory_create(AT_FDCWD, folder, 0700, &err) < 0 ||
                                           file_replace(AT_FDCWD, path, text.data, text.size, 0600, &err) < 0))
        job_note("This patch cannot be kept for a replay: %s", err.message);
}

void history_record(const char *state, const char *top, const json_t *result, const Patch *winner) {
    FOR_EACH_ITEM (candidate, json_object_get(result, "candidates")) {
        if (!text_equal(json_get_text(candidate, "fixer"), json_get_text(result, "winner")))
            continue;
        SCOPED(json_release)
        json_t *record =
            json_pack("{s:O*, s:O, s:O, s:O*, s:o}", "fingerprint", json_object_get(result, "fingerprint"), "fixer",
                      json_object_get(candidate, "fixer"), "flags", json_object_get(candidate, "flags"), "flag_reasons",
                      json_object_get(candidate, "flag_reasons"), "patch", patch_to_json(winner));
        record_save(state, top, record, json_get_label(candidate, "digest"));
    }
}
