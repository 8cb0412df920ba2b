/* Each fix runs in a fork of its own, which shows what it alone changed. What is wanted of that goes back into the
 * mending's fork. */
#include "stages/tools/mending.h"

#include <sys/stat.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/tools/call_script.h"
#include "stages/tools/dialect.h"

#define SOURCE_LIMIT (2 * MIB)
#define REPORTS_LIMIT (16 * MIB)
enum { FOUND_LIMIT = 500 };

typedef struct Step {
    Mending *mending;
    ToolCalls calls;
    Fork fork;
    Buffer script;
} Step;

static void step_release(Step *step) {
    tool_calls_release(&step->calls);
    fork_release(&step->fork);
    buffer_release(&step->script);
}

static void guess_add(Mending *mending, const char *path, char *reason, bool only_in_code) {
    *ARRAY_PUSH(mending->guesses, mending->guess_count) = (Guess){xstrdup(path), reason, only_in_code};
}

static void each_call_add(Step *step, const char *form) {
    for (size_t i = 0; i < step->calls.count; i++)
        call_script_add(&step->script, &step->calls, step->calls.items[i], form, NULL);
}

/* Runs the script so far, and empties it. Returns 1 if it passed. */
static int script_run(Step *step, char **ret_output, Error *err) {
    SCOPED(buffer_release) Buffer script = MOVE(step->script);
    SCOPED(fork_run_release) ForkRun run = {0};
    Mending *mending = step->mending;

    int r = call_script_run(&step->fork, &script, mending->part, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r < 0 ? r : 1;
    if (ret_output && run.result.end == SANDBOX_EXITED) {
        *ret_output = text_printable(buffer_text(&run.log), run.log.size, true);
        return 0;
    }
    fork_run_release(&mending->trouble);
    mending->trouble = MOVE(run);
    mending->troubled = step->calls.tool->name;
    return 0;
}

/* The last finding goes first, so that an edit moves none of the lines that are still to come. */
static void findings_script_add(Step *step, const char *output) {
    const Recording *recording = step->mending->recording;
    SCOPED(json_release) json_t *found = json_array(), *seen = json_object();

    match_groups(step->calls.fix->finds, output, FOUND_LIMIT, found);
    for (size_t i = json_array_size(found); i-- > 0;) {
        json_t *values = json_array_get(found, i);
        for (size_t j = 0; j < step->calls.count; j++) {
            const ProgramCall *call = step->calls.items[j];
            SCOPED(memory_release) char *path = recording_file(recording, call->folder, json_get_label(values, "file"));
            if (!path)
                continue;
            json_object_set_new(values, "file", json_sprintf("%s/%s", recording->workspace.root, path));
            SCOPED(memory_release) char *key = json_dumps(values, JSON_COMPACT);
            if (key && !json_object_get(seen, key))
                call_script_add(&step->script, &step->calls, call, step->calls.fix->run, values);
            json_object_set_new(seen, key, json_true());
            break;
        }
    }
}

/* Appends the fixes for what made one call fail: its errors or, if it had none, its warnings. */
static void report_read(const Step *step, const char *folder, const char *report, Findings *out) {
    const Recording *recording = step->mending->recording;
    SCOPED(findings_release) Findings found = {0};
    bool any_fatal = false;

    if (!dialect_read(step->calls.fix->report, report, &found))
        return;
    for (size_t i = 0; i < found.count; i++)
        any_fatal |= found.items[i].fatal;
    for (size_t i = 0; i < found.count; i++) {
        const Finding *finding = &found.items[i];
        SCOPED(memory_release) char *path = finding->path ? recording_file(recording, folder, finding->path) : NULL;
        if (!path || finding->fatal != any_fatal)
            continue;
        Finding *kept = findings_add(out, finding->rule, true, finding->counting);
        for (const Edit *edit = finding->edits; edit < finding->edits + finding->edit_count; edit++)
            finding_edit(kept, path, edit->start, edit->end, edit->text);
    }
}

static int file_edit(Fork *fork, const char *path, Findings *findings, Error *err) {
    SCOPED(entry_release) Entry file = {0};
    SCOPED(buffer_release) Buffer mended = {0};
    Error cause = {0};

    int r = sandbox_read(fork->client, fork->name.text, path, SOURCE_LIMIT, &file, &cause);
    if (r < 0)
        return r == -EFBIG ? 0 : error_set(err, r, "%s", cause.message);
    if (!S_ISREG(file.mode))
        return 0;
    findings_apply(findings, path, &file.content, &mended);
    return fork_write(fork, &(PatchFile){.path = (char *) path, .after = {file.mode, mended}}, 1, err);
}

/* For a tool that only says what it would change. Each report comes after its call's folder, with a NUL after both. */
static int reports_apply(Step *step, Error *err) {
    const ToolFix *fix = step->calls.fix;
    SCOPED(memory_release)
    char *form = xformat(
        "{ pwd -P | tr '\\n' '\\0'; (%s\n) 2>&1 | tr -d '\\0'; printf '\\0'; } >>/tmp/.darn-tools/said", fix->run);
    SCOPED(findings_release) Findings findings = {0};
    SCOPED(strings_release) Strings paths = {0};
    SCOPED(buffer_release) Buffer said = {0};

    each_call_add(step, form);
    int r = script_run(step, NULL, err);
    if (r >= 0)
        r = fork_output(&step->fork, "cat /tmp/.darn-tools/said", REPORTS_LIMIT, &said, err);
    const char *end = buffer_text(&said) + said.size;
    for (const char *folder = buffer_text(&said), *report;
         (report = strchr(folder, '\0') + 1) < end && strchr(report, '\0') < end; folder = strchr(report, '\0') + 1)
        report_read(step, folder, report, &findings);

    for (size_t i = 0; i < findings.count; i++)
        if (findings.items[i].path)
            strings_add(&paths, findings.items[i].path);
    strings_sort(&paths);
    recording_keep_named(step->mending->recording, &paths);
    for (size_t i = 0; r >= 0 && i < paths.count; i++)
        r = file_edit(&step->fork, paths.items[i], &findings, err);
    for (size_t i = 0; i < findings.count; i++) {
        const Finding *finding = &findings.items[i];
        if (finding->applied)
            strings_adopt(&step->mending->rules, xformat("%s %s", step->calls.tool->name, finding->rule));
        if (finding->applied && glob_match_array(fix->guessed_rules, finding->rule, GLOB_EXACT_CASE))
            guess_add(step->mending, finding->path,
                      xformat("takes the compiler's suggestion `%.80s`", finding->edits[0].text), false);
    }
    return r;
}

/* A test runner may write a new file of expectations. For the others, a new file is litter. */
static int changes_select(Step *step, Strings *out, Error *err) {
    const Mending *mending = step->mending;
    const Recording *recording = mending->recording;
    SCOPED(strings_release) Strings changed = {0};

    int r = fork_changes(&step->fork, &changed, err);
    FOR_EACH_STRING (path, &changed)
        if (strings_search(&recording->files, path) ||
            (mending->kind == FIX_EXPECT && path_is_test(path) && !path_is_cache(path) &&
             !strings_search(&recording->written, path)))
            strings_add(out, path);
    if (r >= 0)
        r = fork_keep_differing(&step->fork, mending->fork.name.text, out, err);
    if (mending->kind != FIX_EXPECT)
        recording_keep_named(recording, out);
    return r;
}

static void step_account(const Step *step, const Strings *changed) {
    Mending *mending = step->mending;
    const Tool *tool = step->calls.tool;
    const ToolFix *fix = step->calls.fix;
    SCOPED(strings_release) Strings rules = {0};

    strings_extend(&mending->changed, changed);
    strings_sort(&mending->changed);
    if (tool->rules && fix->fixer == FIX_LINT)
        match_all_in(tool->rules, mending->recording->output, &rules);
    FOR_EACH_STRING (rule, &rules)
        strings_adopt(&mending->rules, xformat("%s %.100s", tool->name, rule));
    if (rules.count == 0 && !fix->report)
        strings_add(&mending->rules, tool->name);
    FOR_EACH_STRING (path, fix->guess ? changed : &(Strings){0})
        guess_add(mending, path, xstrdup(fix->guess), fix->only_in_code);
    for (size_t i = 0; i < step->calls.count; i++) {
        const ProgramCall *call = step->calls.items[i];
        const char *program = call->words.items[(tool_launcher_size(tool, &call->words) ?: 1) - 1];
        SCOPED(memory_release) char *own = recording_file(mending->recording, call->folder, program);
        mending->by_project |= own != NULL;
    }
}

static bool is_stopped(const Mending *mending) {
    return mending->troubled && mending->trouble.result.end != SANDBOX_EXITED;
}

/* Once something has changed, a tool may pass or name other lines. So it is asked again before a fix that depends on
 * its words, or that is not its first. */
static int fix_run(Mending *mending, const Tool *tool, const ToolFix *fix, bool is_first, Error *err) {
    SCOPED(step_release) Step step = {.mending = mending};
    SCOPED(strings_release) Strings changed = {0};
    SCOPED(memory_release) char *output = NULL;

    tool_calls_find(mending->recording, tool, fix, &step.calls);
    if (step.calls.count == 0 || is_stopped(mending))
        return 0;
    int r = fork_open(&mending->recording->workspace, mending->fork.name.text, &step.fork, err);
    if (r >= 0 && mending->changed.count > 0 && (fix->finds || fix->guess || !is_first)) {
        each_call_add(&step, "again");
        r = script_run(&step, &output, err);
        if (!output)
            return r < 0 ? r : 1;
    }
    if (r < 0)
        return r;

    if (fix->finds)
        findings_script_add(&step, output ?: mending->recording->output);
    else if (!fix->report)
        each_call_add(&step, fix->run);
    r = fix->report ? reports_apply(&step, err) : step.script.size > 0 ? script_run(&step, NULL, err) : 0;
    if (r < 0 || is_stopped(mending) || (r = changes_select(&step, &changed, err)) < 0 || changed.count == 0)
        return r < 0 ? r : 1;
    step_account(&step, &changed);
    r = fork_copy_files(&mending->fork, step.fork.name.text, &changed, err);
    return r < 0 ? r : 1;
}

/* The number of the first call that the tool has a fix of this kind for, or -1. */
static int64_t first_call_of(const Recording *recording, const Tool *tool, FixKind kind) {
    FOR_EACH_FIX (fix, tool) {
        SCOPED(tool_calls_release) ToolCalls calls = {0};
        if (fix->fixer == kind)
            tool_calls_find(recording, tool, fix, &calls);
        if (calls.count > 0)
            return calls.items[0]->number;
    }
    return -1;
}

bool mending_applies(const Recording *recording, FixKind kind) {
    FOR_EACH_TOOL (tool)
        if (recording && first_call_of(recording, tool, kind) >= 0)
            return true;
    return false;
}

typedef struct Turn {
    int64_t call;
    const Tool *tool;
} Turn;

static int turn_compare(const void *left, const void *right) {
    const Turn *a = left, *b = right;
    return a->call != b->call ? (a->call > b->call) - (a->call < b->call) : (int) (a->tool - b->tool);
}

/* The tools go in the check's own order, and all safe fixes before any guess. */
int mending_run(Mending *mending, const char *source, Error *err) {
    SCOPED(memory_release) Turn *turns = NULL;
    size_t count = 0;

    FOR_EACH_TOOL (tool) {
        int64_t call = first_call_of(mending->recording, tool, mending->kind);
        if (call >= 0)
            *ARRAY_PUSH(turns, count) = (Turn){call, tool};
    }
    if (count == 0)
        return 0;
    qsort(turns, count, sizeof *turns, turn_compare);

    int r = fork_open_restored(&mending->recording->fork, &mending->recording->written, source, &mending->fork, err);
    for (int guesses = 0; guesses < 2; guesses++)
        for (size_t i = 0; i < count; i++) {
            bool is_first = true;
            FOR_EACH_FIX (fix, turns[i].tool)
                if (r >= 0 && fix->fixer == mending->kind && !fix->guess == !guesses) {
                    r = fix_run(mending, turns[i].tool, fix, is_first, err);
                    is_first &= r == 0;
                }
        }
    return r < 0 ? r : 0;
}

void mending_release(Mending *mending) {
    fork_release(&mending->fork);
    strings_release(&mending->changed);
    strings_release(&mending->rules);
    for (size_t i = 0; i < mending->guess_count; i++) {
        free(mending->guesses[i].path);
        free(mending->guesses[i].reason);
    }
    free(mending->guesses);
    fork_run_release(&mending->trouble);
}
