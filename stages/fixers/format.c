/* Runs the project's formatters on as few files as will do: first on those that the failure complains of, and only if
 * that is not enough on all, after which the files that the check does not need are put back. */
#include "stages/common/paths.h"
#include "stages/culprit/cut.h"
#include "stages/fixers/fixer.h"
#include "stages/guard/proposal.h"
#include "stages/prepare/formatter.h"
#include "stages/prepare/workspace.h"

/* Each costs one run of the checks. */
enum { BLAME_ROUNDS = 6, NARROWING_TRIES = 24 };

typedef struct Formatting {
    Attempt *attempt;
    Formatters formatters;
    Strings files;     /* All of the commit's. */
    Strings formatted; /* Sorted: those given to a formatter so far. */
    Proposal proposal; /* What differs in the fork. */
    Patch patch;       /* The part of it that is wanted. */
    const Trial *trial;
} Formatting;

static void formatting_release(Formatting *work) {
    formatters_release(&work->formatters);
    strings_release(&work->files);
    strings_release(&work->formatted);
    proposal_release(&work->proposal);
    patch_release(&work->patch);
}

/* Formats those that were not formatted before. */
static int files_format(Formatting *work, const Formatter *formatter, Strings *paths, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};

    strings_sort(paths);
    strings_subtract(paths, &work->formatted);
    if (paths->count == 0)
        return 0;
    strings_extend(&work->formatted, paths);
    strings_sort(&work->formatted);
    int r = formatter_run(formatter, work->attempt->fork, paths, work->attempt->part, &run, err);
    if (r >= 0)
        attempt_note_run(work->attempt, formatter->program, &run);
    return r;
}

static bool is_stopped(const Formatting *work) {
    return work->attempt->end.verdict != VERDICT_EMPTY;
}

static bool is_among(const void *sorted, const PatchFile *file) {
    return strings_search(sorted, file->path) && file->before.mode == file->after.mode;
}

/* Some formatters go on to the modules that a file includes; those changes are not taken. */
static int changes_try(Formatting *work, Error *err) {
    proposal_release(&work->proposal);
    patch_release(&work->patch);
    int r = proposal_collect(work->attempt->fork, &(Strings){0}, &work->proposal, err);
    if (r < 0)
        return r;
    if (work->proposal.refusal)
        verification_set(&work->attempt->end, VERDICT_REFUSED, "%s", work->proposal.refusal);
    patch_select(&work->proposal.patch, is_among, &work->formatted, &work->patch);
    return work->patch.count == 0 || is_stopped(work) ? 0 : attempt_try(work->attempt, &work->patch, &work->trial, err);
}

/* Formats the files that 'log' blames or, with NULL, the project's own: all, or those that the failure mentions.
 * Returns 1 if any was new. */
static int pass_run(Formatting *work, const Buffer *log, bool mentioned, Error *err) {
    const Workspace *workspace = work->attempt->fork->workspace;
    size_t before = work->formatted.count;

    for (size_t i = 0; i < work->formatters.count && !is_stopped(work); i++) {
        const Formatter *formatter = &work->formatters.items[i];
        SCOPED(strings_release) Strings paths = {0};

        if (log)
            formatter_blames(formatter, log, workspace->root, workspace->prefix, &work->files, &paths);
        for (size_t j = 0; !log && j < work->files.count; j++) {
            const char *path = work->files.items[j], *inside = path_below(path, workspace->prefix);
            if (inside && preset_handles(formatter->preset, path) && !path_is_vendored(inside) &&
                !path_is_lockfile(path) && !path_protection(path) &&
                (!mentioned || failure_mentions(work->attempt->failure, path) != MENTION_NONE))
                strings_add(&paths, path);
        }
        int r = files_format(work, formatter, &paths, err);
        if (r < 0)
            return r;
    }
    if (work->formatted.count == before || is_stopped(work))
        return 0;
    int r = changes_try(work, err);
    return r < 0 ? r : 1;
}

/* Leaves out ever smaller runs of files, for as long as the check still passes and the tries last. */
static int patch_narrow(Formatting *work, Error *err) {
    size_t tries = 0;

    for (size_t span = work->patch.count; span > 1;) {
        span = ((span < work->patch.count ? span : work->patch.count) + 1) / 2;
        for (size_t at = 0; at < work->patch.count && tries < NARROWING_TRIES;) {
            SCOPED(patch_release) Patch rest = {0};
            size_t end = at + span < work->patch.count ? at + span : work->patch.count;
            const Trial *trial = NULL;

            patch_select(&(Patch){work->patch.files, at}, NULL, NULL, &rest);
            patch_select(&(Patch){work->patch.files + end, work->patch.count - end}, NULL, NULL, &rest);
            tries += rest.count > 0;
            int r = rest.count > 0 ? attempt_try(work->attempt, &rest, &trial, err) : 0;
            if (r < 0)
                return r;
            if (trial_passed(trial)) {
                patch_release(&work->patch);
                patch_select(&rest, NULL, NULL, &work->patch);
            } else {
                at = end;
            }
        }
    }
    return 0;
}

/* Puts back every file in the fork that is not in the patch. */
static int unwanted_restore(Formatting *work, Error *err) {
    const Patch *changed = &work->proposal.patch;
    SCOPED(memory_release) PatchFile *reversed = NULL;
    size_t count = 0;

    for (const PatchFile *file = changed->files; file < changed->files + changed->count; file++)
        if (!patch_find(&work->patch, file->path))
            *ARRAY_PUSH(reversed, count) = (PatchFile){file->path, file->after, file->before};
    return fork_write(work->attempt->fork, reversed, count, err);
}

static int format_search(Formatting *work, Error *err) {
    const Buffer *log = &work->attempt->failure->evidence.log;
    int r = 1;

    /* A check may stop at the first file that it dislikes. */
    for (size_t round = 0; round < BLAME_ROUNDS && r > 0 && !trial_passed(work->trial); round++)
        r = pass_run(work, work->trial ? &work->trial->evidence.log : log, false, err);
    if (r < 0 || trial_passed(work->trial) || is_stopped(work))
        return r;

    SCOPED(patch_release) Patch blamed = {0};
    patch_select(&work->patch, NULL, NULL, &blamed);
    /* A linter or compiler names the files that it dislikes. If those are formatted, the others will not help. */
    bool named_first = work->attempt->failure->steady && !work->trial;
    r = named_first ? pass_run(work, NULL, true, err) : 0;
    if (r >= 0 && named_first && !work->trial && !is_stopped(work) && work->formatters.count > 0)
        verification_set(&work->attempt->end, VERDICT_EMPTY, "the files that the failure names are formatted already");
    else if (r >= 0 && !trial_passed(work->trial))
        r = pass_run(work, NULL, false, err);
    if (r < 0 || is_stopped(work))
        return r;
    if (trial_passed(work->trial))
        return patch_narrow(work, err);
    if (work->trial)
        verification_set(&work->attempt->end, VERDICT_EMPTY, "formatting does not make the check pass");
    patch_release(&work->patch);
    patch_select(&blamed, NULL, NULL, &work->patch);
    return 0;
}

static int format_run(Attempt *attempt, Error *err) {
    SCOPED(formatting_release) Formatting work = {.attempt = attempt};
    Fork *fork = attempt->fork;

    int r = repo_changes(fork->repo, NULL, &fork->workspace->spec.commit, &work.files, err);
    if (r < 0)
        return r;
    formatters_choose(fork, &work.files, &attempt->failure->evidence.log, &work.formatters);
    verification_set(&attempt->end, VERDICT_EMPTY, "%s",
                     work.formatters.count > 0 ? "every file is formatted already"
                                               : "the project uses no formatter that darn knows");
    attempt->only_formats = tools_are_installed(&work.files);
    r = format_search(&work, err);
    return r < 0 || is_stopped(&work) ? r : unwanted_restore(&work, err);
}

static bool format_applies(const Attempt *attempt) {
    SCOPED(formatters_release) Formatters formatters = {0};
    SCOPED(strings_release) Strings files = {0};
    Fork *fork = attempt->fork;

    if (repo_changes(fork->repo, NULL, &fork->workspace->spec.commit, &files, IGNORE_ERROR("its run will report it")) <
        0)
        return true;
    formatters_choose(fork, &files, &attempt->failure->evidence.log, &formatters);
    return formatters.count > 0;
}

const Fixer fixer_format = {.kind = {"format", (const Option[]){{0}}}, .run = format_run, .applies = format_applies};
