#include "base/quantity.h"
#include "base/text.h"
#include "stages/doubts/hearing.h"
#include "stages/doubts/match.h"
#include "stages/doubts/ties.h"
#include "stages/glob.h"
#include "stages/paths.h"
#include "stages/shrink.h"

enum { HUNK_LIMIT = 200, FILE_HUNK_LIMIT = 32, RUN_LIMIT = 12, REPORT_LIMIT = 50, REPORT_DIFF_LIMIT = 2000 };
#define TIME_LIMIT_USEC (300 * USEC_PER_SEC)

typedef struct Trimming {
    Hearing *hearing;
    Patch whole;
    Hunks hunks;
    /* One for each hunk. */
    bool *keep;
    unsigned *flags;
    size_t *units; /* Its place among the groups that may go, or SIZE_MAX. */
} Trimming;

static void trimming_release(Trimming *work) {
    hunks_release(&work->hunks);
    patch_release(&work->whole);
    free(work->keep);
    free(work->flags);
    free(work->units);
}

static void side_show(Buffer *out, char mark, const Entry *entry, Span span) {
    const char *text = buffer_text(&entry->content) + span.start;

    for (size_t i = 0; i < span.size && out->size < REPORT_DIFF_LIMIT; i++) {
        if (i == 0 || text[i - 1] == '\n')
            buffer_append(out, &mark, 1);
        buffer_append(out, text + i, 1);
    }
    if (out->size > 0 && out->data[out->size - 1] != '\n')
        buffer_puts(out, "\n");
}

static void hunk_report(Candidate *candidate, const Hunk *hunk, const char *reason) {
    SCOPED(buffer_release) Buffer diff = {0};
    json_int_t line = 1;

    if (!candidate->dropped_hunks)
        candidate->dropped_hunks = json_array();
    if (json_array_size(candidate->dropped_hunks) >= REPORT_LIMIT)
        return;
    for (size_t i = 0; i < hunk->before.start; i++)
        line += hunk->file->before.content.data[i] == '\n';
    side_show(&diff, '-', &hunk->file->before, hunk->before);
    side_show(&diff, '+', &hunk->file->after, hunk->after);
    json_array_append_new(candidate->dropped_hunks,
                          json_pack("{s:o, s:I, s:s, s:o}", "file", json_text(hunk->file->path), "line", line, "reason",
                                    reason, "diff", json_textn(buffer_text(&diff), diff.size)));
}

static unsigned patch_flags(const Hearing *hearing, const Patch *patch) {
    unsigned flags = 0;

    for (size_t i = 0; i < patch->count; i++)
        flags |= hearing_flags(hearing, &patch->files[i]);
    return flags;
}

/* Returns 1 if these hunks pass; with 'adopts', they are then the candidate's patch. */
static int subset_try(Trimming *work, const bool *keep, bool adopts, Error *err) {
    Hearing *hearing = work->hearing;
    const TestResults *before = &hearing->judge->failure->evidence.tests;
    SCOPED(patch_release) Patch patch = {0};
    const Trial *trial = NULL;

    hunks_select(&work->hunks, keep, &patch);
    int r = hearing_try(hearing, &patch, &trial, NULL, err);
    if (r < 0 || !trial_passed(trial))
        return r;
    if (trial_loses_tests(trial, before) && !trial_loses_tests(hearing->trial, before))
        return 0;
    if (adopts) {
        memcpy(work->keep, keep, work->hunks.count * sizeof *keep);
        hearing_adopt(hearing, &patch, trial);
    }
    return 1;
}

/* A doubt about the file that none of its hunks raises alone falls on them all. */
static void file_hunks_doubt(Trimming *work, size_t first, size_t end) {
    unsigned whole = hearing_flags(work->hearing, work->hunks.items[first].file), found = 0;
    SCOPED(memory_release) bool *one = xalloc(work->hunks.count * sizeof *one);

    for (size_t i = first; whole && end - first > 1 && end - first <= FILE_HUNK_LIMIT && i < end; i++) {
        SCOPED(patch_release) Patch alone = {0};
        one[i] = true;
        hunks_select(&work->hunks, one, &alone);
        one[i] = false;
        found |= work->flags[i] = patch_flags(work->hearing, &alone) & whole;
    }
    for (size_t i = first; i < end; i++)
        work->flags[i] |= whole & ~found;
}

static void hunks_doubt(Trimming *work) {
    const Hunk *hunks = work->hunks.items;
    bool locks = false;

    for (size_t i = 0; i < work->whole.count; i++)
        locks = locks || path_is_lockfile(work->whole.files[i].path);
    for (size_t first = 0, end = 0; first < work->hunks.count; first = end) {
        while (end < work->hunks.count && hunks[end].file == hunks[first].file)
            end++;
        if (!locks || !path_is_manifest(hunks[first].file->path))
            file_hunks_doubt(work, first, end);
    }
}

/* Edits to tests or to the check are dropped where the patch passes without them. But the check may not run the
 * test or the build file that a rename had to change. */
static int doubted_drop(Trimming *work, Error *err) {
    static const unsigned attempts[] = {FLAG_CHANGES_TESTS | FLAG_CHANGES_CHECK, FLAG_CHANGES_CHECK,
                                        FLAG_CHANGES_TESTS};
    SCOPED(memory_release) bool *keep = xalloc(work->hunks.count * sizeof *keep);

    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        for (size_t j = 0; j < work->hunks.count; j++)
            keep[j] = work->keep[j] && !(work->flags[j] & attempts[i]);
        if (memcmp(keep, work->keep, work->hunks.count * sizeof *keep) == 0 || ties_strand(&work->hunks, keep))
            continue;
        int r = subset_try(work, keep, true, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Generated files must stay in step with their sources, and new tests with what they test. */
static bool may_shrink(const Trimming *work) {
    const Hearing *hearing = work->hearing;
    const Candidate *candidate = hearing->candidate;
    const Patch *patch = &candidate->patch;

    if (work->hunks.count > HUNK_LIMIT || hearing->has_output || hearing->new_tests.count > 0 ||
        hearing->judge->only_formats || hearing->judge->flags || candidate->chain.count > 0 ||
        glob_match_words("format lint dependency revert merge replay", json_get_label(candidate->fixer, "use")))
        return false;
    for (const PatchFile *file = patch->files; file < patch->files + patch->count; file++)
        if (guard_is_generated(&hearing->judge->guard, file->path) || file->after.content.size > 4 * MIB ||
            match_text("\\A[\\s\\S]{0,500}?(?i:@generated|do not edit|generated (?:by|from|file))",
                       buffer_text(&file->after.content)))
            return false;
    return !patch_flags(hearing, patch);
}

/* Returns how many groups may go, and whether any must stay. */
static size_t units_assign(Trimming *work, bool *ret_pinned) {
    size_t count = work->hunks.count, units = 0;
    SCOPED(memory_release) size_t *groups = xalloc(count * sizeof *groups);

    for (size_t group = 0, total = ties_group(&work->hunks, groups); group < total; group++) {
        bool present = false, pinned = false;
        for (size_t i = 0; i < count; i++) {
            bool member = groups[i] == group && work->keep[i];
            present = present || member;
            pinned = pinned || (member && path_is_manifest(work->hunks.items[i].file->path));
        }
        for (size_t i = 0; i < count; i++)
            if (groups[i] == group)
                work->units[i] = present && !pinned ? units : SIZE_MAX;
        units += present && !pinned;
        *ret_pinned = *ret_pinned || pinned;
    }
    return units;
}

/* Part of a patch may be doubtful where the whole is not. And where the failing run shows no tests, only the author's
 * patch tells how many there should be. */
static int units_try(Trimming *work, const bool *units, bool adopts, Error *err) {
    const Hearing *hearing = work->hearing;
    SCOPED(memory_release) bool *keep = xalloc(work->hunks.count * sizeof *keep);
    SCOPED(patch_release) Patch patch = {0};
    const Trial *trial = NULL;

    for (size_t i = 0; i < work->hunks.count; i++)
        keep[i] = work->keep[i] && (work->units[i] == SIZE_MAX || units[work->units[i]]);
    hunks_select(&work->hunks, keep, &patch);
    int r = patch_flags(hearing, &patch) ? 0 : hearing_try(hearing, &patch, &trial, NULL, err);
    if (r < 0 || !trial_passed(trial))
        return r;
    if (trial_loses_tests(trial, &hearing->trial->evidence.tests))
        return 0;
    return subset_try(work, keep, adopts, err);
}

static int units_pass(void *work, const bool *units, Error *err) {
    return units_try(work, units, false, err);
}

static int unneeded_drop(Trimming *work, Error *err) {
    bool pinned = false;
    size_t count = units_assign(work, &pinned);
    SCOPED(memory_release) bool *units = xalloc((count + 1) * sizeof *units);

    int r = pinned && count > 0 ? units_try(work, units, true, err) : 0;
    if (r != 0 || count < 2)
        return r;
    Shrink shrink = {.count = count,
                     .passes = units_pass,
                     .userdata = work,
                     .run_limit = RUN_LIMIT,
                     .deadline_usec = monotonic_usec() + TIME_LIMIT_USEC};
    memset(units, true, count * sizeof *units);
    r = shrink_run(&shrink, units, NULL, err);
    return r < 0 ? r : units_try(work, units, true, err);
}

static bool is_new_test(const PatchFile *file) {
    return file->before.mode == ENTRY_ABSENT && file->after.mode == ENTRY_FILE && path_is_test(file->path) &&
           !path_steers_checks(file->path) && !path_is_installed(file->path);
}

/* The fix has passed without its author's new test files. They come back if they add to the tests that pass. */
static int new_tests_restore(Trimming *work, Error *err) {
    Hearing *hearing = work->hearing;
    const TestResults *without = &hearing->trial->evidence.tests;
    SCOPED(memory_release) bool *keep = xalloc(work->hunks.count * sizeof *keep);
    SCOPED(strings_release) Strings paths = {0};
    SCOPED(patch_release) Patch patch = {0};
    const Trial *trial = NULL;

    for (size_t i = 0; i < work->hunks.count; i++) {
        const PatchFile *file = work->hunks.items[i].file;
        keep[i] = work->keep[i] || (work->flags[i] == FLAG_CHANGES_TESTS && is_new_test(file));
        if (keep[i] != work->keep[i])
            strings_add(&paths, file->path);
    }
    if (paths.count == 0 || without->passed == 0)
        return 0;
    hunks_select(&work->hunks, keep, &patch);
    int r = hearing_try(hearing, &patch, &trial, NULL, err);
    if (r < 0 || !trial_passed(trial) || trial->evidence.tests.passed <= without->passed ||
        trial->evidence.tests.skipped > without->skipped || trial_loses_tests(trial, without))
        return r;
    FOR_EACH_STRING (path, &paths)
        strings_add(&hearing->new_tests, path);
    return subset_try(work, keep, true, err);
}

static void dropped_report(const Trimming *work) {
    Candidate *candidate = work->hearing->candidate;

    for (size_t i = 0; i < work->hunks.count; i++)
        if (!work->keep[i])
            hunk_report(candidate, &work->hunks.items[i],
                        work->flags[i] & FLAG_CHANGES_TESTS   ? "it changes tests, and the check passes without it"
                        : work->flags[i] & FLAG_CHANGES_CHECK ? "it changes the check, which passes without it"
                                                              : "the check passes without it");
    for (size_t i = 0; i < work->whole.count; i++)
        if (!patch_find(&candidate->patch, work->whole.files[i].path))
            strings_add(&candidate->dropped, work->whole.files[i].path);
}

int hearing_trim(Hearing *hearing, Error *err) {
    SCOPED(trimming_release) Trimming work = {.hearing = hearing};

    if (json_get_bool(hearing->candidate->fixer, "whole"))
        return 0;
    patch_select(&hearing->candidate->patch, NULL, NULL, &work.whole);
    int r = hunks_split(&work.whole, &work.hunks, err);
    size_t count = work.hunks.count;
    if (r < 0 || count < 2)
        return r;
    work.keep = memset(xalloc(count * sizeof *work.keep), true, count * sizeof *work.keep);
    work.flags = xalloc(count * sizeof *work.flags);
    work.units = xalloc(count * sizeof *work.units);

    hunks_doubt(&work);
    r = doubted_drop(&work, err);
    if (r >= 0)
        r = new_tests_restore(&work, err);
    if (r >= 0 && may_shrink(&work))
        r = unneeded_drop(&work, err);
    dropped_report(&work);
    return r < 0 ? r : 0;
}
