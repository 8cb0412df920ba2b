#include "stages/results/collect.h"

#include <sys/stat.h>

#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/prepare/workspace.h"
#include "stages/results/parse.h"

#define TAG "before-check"
#define REPORTS_BYTES (32 * MIB)
#define REPORTS_LIMIT 2000

typedef struct Harvest {
    Fork *fork;
    const ObjectId *commit;
    TestResults results; /* Unsorted. */
    size_t bytes;
    int files;
} Harvest;

int reports_expect(Fork *fork, Error *err) {
    int r = sandbox_untag(fork->client, fork->name.text, TAG, err);
    return r < 0 ? r : sandbox_snapshot(fork->client, fork->name.text, TAG, err);
}

static bool is_committed(const Harvest *harvest, const char *path, const Entry *file) {
    SCOPED(entry_release) Entry committed = {0};

    return repo_read(harvest->fork->repo, harvest->commit, path, file->content.size, &committed,
                     IGNORE_ERROR("it differs then")) >= 0 &&
           committed.mode != ENTRY_ABSENT && buffer_equal(&committed.content, &file->content);
}

static int report_read(Harvest *harvest, const char *path, Error *err) {
    SCOPED(entry_release) Entry file = {0};
    SCOPED(results_release) TestResults results = {0};
    Fork *fork = harvest->fork;

    int r = sandbox_read(fork->client, fork->name.text, path, REPORTS_BYTES - harvest->bytes, &file, err);
    if (r == -EFBIG)
        return error_set(err, -EBADMSG, "the reports are larger than %s", size_text(REPORTS_BYTES).text);
    if (r < 0 || file.mode == ENTRY_ABSENT || file.mode == ENTRY_DIRECTORY)
        return r;
    harvest->bytes += file.content.size;
    if (is_committed(harvest, path, &file))
        return 0;
    if (!S_ISREG(file.mode))
        return error_set(err, -EBADMSG, "it is not a regular file");
    r = test_report_parse(buffer_text(&file.content), file.content.size, &results, err);
    if (r >= 0)
        results_append(&harvest->results, &results);
    harvest->files++;
    return r;
}

int reports_collect(Fork *fork, const ObjectId *commit, const json_t *patterns, TestResults *results, Error *err) {
    SCOPED(strings_release) Strings changed = {0};
    Harvest harvest = {.fork = fork, .commit = commit};
    size_t matched = 0;

    int r = sandbox_changes_since(fork->client, fork->name.text, TAG, &changed, err);
    for (size_t i = 0; r >= 0 && i < changed.count; i++) {
        const char *path = changed.items[i], *inside = path_below(path, fork->workspace->prefix);
        if (!inside || !glob_match_array(patterns, inside, GLOB_EXACT_CASE))
            continue;
        r = ++matched > REPORTS_LIMIT ? error_set(err, -EBADMSG, "there are more than %d reports", REPORTS_LIMIT)
                                      : report_read(&harvest, path, err);
        if (r == -EBADMSG) {
            SCOPED(memory_release) char *shown = text_printable(inside, strnlen(inside, 200), false);
            r = error_add(err, r, "'%s'", shown);
        }
    }
    results_merge(results, &harvest.results);
    results_release(&harvest.results);
    return r < 0 ? r : harvest.files;
}
