/* Tries the project's own means, one by one: the commands that the failure recommends, its scripts that format, fix or
 * generate, and its hooks. config/fixers/scripts.yml says how to find them. */
#include <assert.h>

#include "base/embed.h"
#include "base/text.h"
#include "config/document.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/fixers/expectations.h"
#include "stages/guard/proposal.h"
#include "stages/prepare/detect.h"

enum { HINT_LIMIT = 4, MEANS_LIMIT = 12 };

EMBED_TEXT(scripts_text, "config/fixers/scripts.yml");

static json_t *knowledge;

static void knowledge_read(void) {
    SCOPED(document_release) Document document = {0};

    (void) document_parse("scripts.yml", &(Buffer){(char *) scripts_text, .size = strlen(scripts_text)}, &document,
                          IGNORE_ERROR("it is asserted"));
    assert(document.root);
    knowledge = node_to_json(document.root);
}

typedef struct Means {
    char *command, *shown;
    char *folder; /* From the repository's top. */
    bool tidies;
} Means;

typedef struct MeansList {
    Means *items;
    size_t count;
} MeansList;

static void means_release(MeansList *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].command);
        free(list->items[i].shown);
        free(list->items[i].folder);
    }
    free(list->items);
}

static void means_add(MeansList *list, const char *command, const char *shown, const char *folder, bool tidies) {
    for (size_t i = 0; i < list->count; i++)
        if (text_equal(list->items[i].command, command) && text_equal(list->items[i].folder, folder))
            return;
    if (list->count < MEANS_LIMIT)
        *ARRAY_PUSH(list->items, list->count) = (Means){xstrdup(command), xstrdup(shown), xstrdup(folder), tidies};
}

static void scripts_find(const Attempt *attempt, const char *folder, MeansList *out) {
    static Pattern hole = {.source = "\\bNAME\\b"};

    FOR_EACH_ITEM (script, json_object_get(knowledge, "scripts")) {
        SCOPED(buffer_release) Buffer text = {0};
        SCOPED(strings_release) Strings names = {0};
        bool tidies = json_object_get(script, "tidies");

        if ((!tidies || attempt->failure->evidence.tests.failed == 0) &&
            detect_read(attempt->fork->repo, &attempt->fork->workspace->spec.commit, folder,
                        json_get_label(script, "file"), &text))
            (void) match_all(json_get_label(script, "finds"), &text, &names);
        FOR_EACH_STRING (name, &names) {
            SCOPED(memory_release) char *command = xstrdup(json_get_label(script, "run"));
            SCOPED(memory_release) char *shown = xstrdup(json_get_text(script, "shown") ?: command);
            pattern_replace(&hole, name, &command);
            pattern_replace(&hole, name, &shown);
            means_add(out, command, shown, folder, tidies);
        }
    }
}

/* They are looked for where the check failed, and then in the project's folder. */
static void means_find(const Attempt *attempt, MeansList *out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const Recording *recording = attempt->failure->recording;
    const ProgramCall *last = recording ? recording_last_failure(recording) : NULL;
    SCOPED(strings_release) Strings hints = {0};

    if (!recording)
        return;
    const char *prefix = recording->workspace.prefix;
    const char *folders[] = {(last ? path_below(last->folder, recording->workspace.root) : NULL) ?: prefix, prefix};
    pthread_once(&once, knowledge_read);
    FOR_EACH_ITEM (pattern, json_object_get(knowledge, "hints"))
        match_all_in(json_string_value(pattern), recording->output, &hints);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        FOR_EACH_STRING (hint, &hints)
            if (out->count < HINT_LIMIT * (i + 1) && match_text(json_get_label(knowledge, "commands"), hint))
                means_add(out, hint, hint, folders[i], false);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        scripts_find(attempt, folders[i], out);
}

/* One command's work. */
typedef struct Outcome {
    const Means *means;
    Fork ran;      /* Where it ran. */
    Strings paths; /* Those of its changes that count. */
    Proposal proposal;
    const Trial *trial;
} Outcome;

static void outcome_release(Outcome *outcome) {
    fork_release(&outcome->ran);
    strings_release(&outcome->paths);
    proposal_release(&outcome->proposal);
}

static int paths_try(Attempt *attempt, Outcome *outcome, Error *err) {
    SCOPED(fork_release) Fork fork = {0};
    const Proposal *proposal = &outcome->proposal;

    proposal_release(&outcome->proposal);
    outcome->trial = NULL;
    int r = fork_open(attempt->fork->workspace, attempt->fork->name.text, &fork, err);
    if (r < 0 || (r = fork_copy_files(&fork, outcome->ran.name.text, &outcome->paths, err)) < 0 ||
        (r = proposal_collect(&fork, &attempt->failure->evidence.written, &outcome->proposal, err)) < 0)
        return r;
    SCOPED(patch_release) Patch patch = {0};
    patch_select(proposal->patch.count > 0 ? &proposal->patch : &proposal->litter, NULL, NULL, &patch);
    if (proposal->refusal || patch.count > GUARD_FILE_LIMIT)
        verification_set(&attempt->end, VERDICT_EMPTY, "`%.200s` changes too much", outcome->means->shown);
    else if (patch.count > 0)
        r = attempt_try(attempt, &patch, &outcome->trial, err);
    return r;
}

/* It runs where the check's own steps have installed their tools, and with the PATH that the check had. */
static int means_try(Attempt *attempt, Outcome *outcome, Error *err) {
    static const char script[] = "cd \"$1\" || exit; PATH=${2:-$PATH}:$PATH:$PWD/node_modules/.bin:$PWD/.venv/bin\n"
                                 "exec /bin/sh -c \"$3\" </dev/null";
    const Recording *recording = attempt->failure->recording;
    const ProgramCall *last = recording_last_failure(recording);
    SCOPED(memory_release) char *folder = path_within(recording->workspace.root, outcome->means->folder);
    const char *path = last ? strings_get_variable(&last->env, "PATH") : NULL;
    ForkCommand command = {script, (const char *[]){folder, path ?: "", outcome->means->command, NULL},
                           .part = attempt->part, .services = SERVICES_WANTED};
    SCOPED(fork_run_release) ForkRun run = {0};
    SCOPED(strings_release) Strings all = {0};

    int r = fork_open_restored(&recording->fork, &recording->written, attempt->fork->name.text, &outcome->ran, err);
    if (r < 0 || (r = fork_run(&outcome->ran, &command, &run, err)) < 0 || run.result.end != SANDBOX_EXITED ||
        (r = fork_changes(&outcome->ran, &all, err)) < 0 ||
        (r = fork_keep_differing(&outcome->ran, attempt->fork->name.text, &all, err)) < 0 || all.count == 0)
        return r;

    strings_extend(&outcome->paths, &all);
    if (outcome->means->tidies)
        recording_keep_named(recording, &outcome->paths);
    if ((r = paths_try(attempt, outcome, err)) < 0 || trial_passed(outcome->trial) || outcome->paths.count == all.count)
        return r;
    strings_release(&outcome->paths);
    outcome->paths = MOVE(all);
    return paths_try(attempt, outcome, err);
}

/* If none passes, the first that changes the failure is offered, for another fixer to go on from. */
static int scripts_run(Attempt *attempt, Error *err) {
    SCOPED(means_release) MeansList list = {0};
    SCOPED(outcome_release) Outcome best = {0};

    means_find(attempt, &list);
    verification_set(&attempt->end, VERDICT_EMPTY, "%s",
                     list.count > 0 ? "none of the project's scripts helps"
                                    : "the failure recommends no command, and the project has no script that mends");
    for (size_t i = 0; i < list.count && !trial_passed(best.trial); i++) {
        SCOPED(outcome_release) Outcome outcome = {.means = &list.items[i]};
        int r = means_try(attempt, &outcome, err);
        if (r < 0)
            return r;
        if (trial_passed(outcome.trial) ||
            (outcome.trial && !best.trial &&
             !evidence_has_fingerprint(&outcome.trial->evidence, &outcome.trial->verification,
                                       attempt->failure->fingerprint))) {
            outcome_release(&best);
            best = MOVE(outcome);
        }
    }
    if (!best.trial)
        return 0;
    json_object_set_new(attempt->details, "summary", json_sprintf("it ran `%s`", best.means->shown));
    int r = fork_copy_files(attempt->fork, best.ran.name.text, &best.paths, err);
    if (r >= 0 && match_text(json_get_label(knowledge, "accepts"), best.means->command))
        r = expectations_flag(attempt, &best.proposal.patch, err);
    return r < 0 ? r : 0;
}

static bool scripts_apply(const Attempt *attempt) {
    SCOPED(means_release) MeansList list = {0};

    means_find(attempt, &list);
    return list.count > 0;
}

const Fixer fixer_scripts = {
    {"scripts", .options = (const Option[]){{0}}}, scripts_run, scripts_apply, .reads_calls = true, .round = 1};
