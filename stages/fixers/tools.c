/* The fixers that work from a recording of the check: `format`, `lint` and `expect` repeat its tools in their fixing
 * forms, and `own-edits` takes what it rewrote itself. One fault may hide the next, so each goes in passes. */
#include "base/text.h"
#include "git/history.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/fixers/expectations.h"
#include "stages/guard/flags/source.h"
#include "stages/guard/proposal.h"
#include "stages/tools/mending.h"

/* Each pass but the last costs two runs of the checks. */
enum { PASS_LIMIT = 24, RULES_SHOWN = 50, HISTORY_DEPTH = 256 };

typedef struct Passes {
    Attempt *attempt;
    FixKind kind;
    Strings rules;
    Strings respelt;   /* Pairs of a path and a reason, which counts only if its code changed. */
    Proposal proposal; /* Of all passes so far. */
} Passes;

static void passes_release(Passes *passes) {
    strings_release(&passes->rules);
    strings_release(&passes->respelt);
    proposal_release(&passes->proposal);
}

/* Changes the attempt's fork, and returns how many files it changed. */
typedef int (*Pass)(Passes *passes, const Recording *recording, Error *err);

static int passes_run(Passes *passes, Pass pass, Error *err) {
    Attempt *attempt = passes->attempt;
    Recording *recording = attempt->failure->recording;
    char fingerprint[sizeof attempt->failure->fingerprint];

    memcpy(fingerprint, attempt->failure->fingerprint, sizeof fingerprint);
    for (size_t i = 0; recording && i < PASS_LIMIT; i++) {
        const Patch *patch = &passes->proposal.patch;
        const Trial *trial = NULL;

        int r = pass(passes, recording, err);
        if (r <= 0 || attempt->end.verdict != VERDICT_EMPTY)
            return r < 0 ? r : 0;
        proposal_release(&passes->proposal);
        r = proposal_collect(attempt->fork, &attempt->failure->evidence.written, &passes->proposal, err);
        if (r < 0 || passes->proposal.refusal || patch->count == 0 || patch->count > GUARD_FILE_LIMIT ||
            (r = attempt_try(attempt, patch, &trial, err)) < 0 || trial->verification.verdict != VERDICT_FAILED)
            return r;

        FailureDigest digest = evidence_summary(&trial->evidence, &trial->verification);
        if (text_equal(digest.fingerprint, fingerprint))
            return 0;
        memcpy(fingerprint, digest.fingerprint, sizeof fingerprint);
        if ((r = trials_record(attempt->trials, trial, attempt->part, &recording, err)) < 0)
            return r;
    }
    return 0;
}

static void guess_flag(Attempt *attempt, const char *path, const char *reason) {
    flag_set_add(&attempt->raised, FLAG_GUESS, path, "in '%.200s' it %s", path, reason);
    attempt->only_formats &= !path_is_test(path);
}

static int tools_pass(Passes *passes, const Recording *recording, Error *err) {
    Attempt *attempt = passes->attempt;
    SCOPED(mending_release) Mending mending = {recording, passes->kind, .part = attempt->part};

    int r = mending_run(&mending, attempt->fork->name.text, err);
    if (r < 0)
        return r;
    if (mending.troubled)
        attempt_note_run(attempt, mending.troubled, &mending.trouble);
    attempt->only_formats &= !mending.by_project && tools_are_installed(&recording->files);
    strings_extend(&passes->rules, &mending.rules);
    for (const Guess *guess = mending.guesses; guess && guess < mending.guesses + mending.guess_count; guess++)
        if (guess->only_in_code)
            strings_extend(&passes->respelt, &(Strings){(char *[]){guess->path, guess->reason, NULL}, 2});
        else
            guess_flag(attempt, guess->path, guess->reason);
    return fork_copy_files(attempt->fork, mending.fork.name.text, &mending.changed, err);
}

static int tools_run(Attempt *attempt, FixKind kind, const char *otherwise, Error *err) {
    SCOPED(passes_release) Passes passes = {attempt, .kind = kind};
    json_t *rules = json_array();

    verification_set(&attempt->end, VERDICT_EMPTY, "%s",
                     mending_applies(attempt->failure->recording, kind) ? otherwise
                                                                        : "the check failed in no tool that it knows");
    attempt->only_formats = kind != FIX_EXPECT;
    int r = passes_run(&passes, tools_pass, err);

    for (size_t i = 0; i < passes.respelt.count; i += 2) {
        const PatchFile *file = patch_find(&passes.proposal.patch, passes.respelt.items[i]);
        if (file && !change_is_prose(file))
            guess_flag(attempt, file->path, passes.respelt.items[i + 1]);
    }
    strings_sort(&passes.rules);
    for (size_t i = 0; i < passes.rules.count && i < RULES_SHOWN; i++)
        json_array_append_new(rules, json_text(passes.rules.items[i]));
    json_object_set_new(attempt->details, "rules", rules);
    return r < 0 || kind != FIX_EXPECT ? r : expectations_flag(attempt, &passes.proposal.patch, err);
}

static int format_run(Attempt *attempt, Error *err) {
    return tools_run(attempt, FIX_FORMAT, "the check's formatters change nothing", err);
}

static int lint_run(Attempt *attempt, Error *err) {
    return tools_run(attempt, FIX_LINT, "no linter or compiler offers a fix for what fails", err);
}

static int expect_run(Attempt *attempt, Error *err) {
    return tools_run(attempt, FIX_EXPECT, "no expectation could be updated", err);
}

static bool format_applies(const Attempt *attempt) {
    return mending_applies(attempt->failure->recording, FIX_FORMAT);
}

static bool lint_applies(const Attempt *attempt) {
    return mending_applies(attempt->failure->recording, FIX_LINT);
}

static bool expect_applies(const Attempt *attempt) {
    return mending_applies(attempt->failure->recording, FIX_EXPECT);
}

/* A new file is the check's litter, unless it complains of that file. */
static void own_edits_list(const Recording *recording, Strings *out) {
    FOR_EACH_STRING (path, &recording->written) {
        SCOPED(memory_release) char *untracked = xformat("?? %s", path), *listed = xformat("\t%s\n", path);
        if (strings_search(&recording->files, path) || strstr(recording->output, untracked) ||
            strstr(recording->output, listed))
            strings_add(out, path);
    }
}

static int own_edits_pass(Passes *passes, const Recording *recording, Error *err) {
    Fork *fork = passes->attempt->fork;
    SCOPED(strings_release) Strings paths = {0};

    own_edits_list(recording, &paths);
    int r = fork_keep_differing(fork, recording->fork.name.text, &paths, err);
    recording_keep_named(recording, &paths);
    return r < 0 ? r : fork_copy_files(fork, recording->fork.name.text, &paths, err);
}

static char *without_spaces(const Buffer *text) {
    Buffer bare = {0};

    match_remove("\\s++", text, &bare);
    return buffer_take(&bare);
}

/* Whether code may have changed since the file was last committed. A first commit shows no earlier, sound result. */
static bool code_moved_since(const Fork *fork, const char *path) {
    SCOPED(history_release) History line = {0};

    if (history_read(fork->repo, &fork->workspace->spec.commit, NULL, HISTORY_FIRST_PARENTS, HISTORY_DEPTH, &line,
                     IGNORE_ERROR("then it may have")) < 0)
        return true;
    for (const HistoryCommit *commit = line.items; commit < line.items + line.count; commit++) {
        SCOPED(strings_release) Strings paths = {0};
        if (!*commit->info.parent.hex)
            return commit->cut;
        if (repo_changes(fork->repo, &commit->info.parent, &commit->info.id, &paths, IGNORE_ERROR("it may have")) < 0)
            return true;
        FOR_EACH_STRING (changed, &paths)
            if (language_of(changed, &(Entry){0}, &(Entry){0}))
                return true;
        if (strings_contain(&paths, path))
            return false;
    }
    return true;
}

/* What a program printed, kept so that a change shows: by its name, or as data that changed with the code. A hook that
 * only tidies its spaces changes no expectation. */
static bool renews_output(const void *fork, const PatchFile *file) {
    if (language_of(file->path, &file->before, &file->after) || path_is_manifest(file->path) ||
        path_steers_checks(file->path))
        return false;
    SCOPED(memory_release)
    char *before = without_spaces(&file->before.content), *after = without_spaces(&file->after.content);
    if (text_equal(before, after))
        return false;
    if (!MATCHES("(?i)\\.(?:md|rst|adoc)$", file->path, NULL) &&
        MATCHES("(?i)(?<!la)test|example|expect|output|result|golden|baseline|sample|demo|\\b(?:(?:std)?(?:out|err)|"
                "log|ref|ok)\\b",
                file->path, NULL))
        return true;
    return file->before.mode != ENTRY_ABSENT && code_moved_since(fork, file->path);
}

/* A test that rewrites a file as it fails has most likely recorded its own result there. */
static int own_edits_run(Attempt *attempt, Error *err) {
    const Evidence *evidence = &attempt->failure->evidence;
    SCOPED(passes_release) Passes passes = {.attempt = attempt};
    SCOPED(patch_release) Patch expected = {0};

    verification_set(&attempt->end, VERDICT_EMPTY, "the check rewrites no file");
    int r = passes_run(&passes, own_edits_pass, err);
    bool is_of_tests = evidence->tests.failed > 0 ||
                       match_text("(?i)^(?![-+ ]).*\\b(?:snapshots?|golden|baseline)\\b", buffer_text(&evidence->log));
    patch_select(&passes.proposal.patch, is_of_tests ? NULL : renews_output, attempt->fork, &expected);
    return r < 0 || expected.count == 0 ? r : expectations_flag(attempt, &expected, err);
}

static bool own_edits_apply(const Attempt *attempt) {
    SCOPED(strings_release) Strings paths = {0};

    if (attempt->failure->recording)
        own_edits_list(attempt->failure->recording, &paths);
    return paths.count > 0;
}

static const Option no_options[] = {{0}};

const Fixer fixer_format = {{"format", .options = no_options}, format_run, format_applies, .reads_calls = true};
const Fixer fixer_lint = {{"lint", .options = no_options}, lint_run, lint_applies, .reads_calls = true};
const Fixer fixer_own_edits = {
    {"own-edits", .options = no_options}, own_edits_run, own_edits_apply, .reads_calls = true};
const Fixer fixer_expect = {
    {"expect", .options = no_options}, expect_run, expect_applies, .reads_calls = true, .round = 2};
