/* Makes the safe fixes that linters and compilers offer for what fails a check. The tools never write: they report,
 * in a fork that is thrown away, and darn makes the edits. One error may hide the next, so this goes in rounds.
 *
 * To learn a tool's findings under the project's own flags, a check runs with a stand-in before each tool, which
 * repeats every failed call in the form that reports fixes. */
#include "base/embed.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/common/presets.h"
#include "stages/common/shell.h"
#include "stages/fixers/fixer.h"
#include "stages/fixers/lint/dialect.h"
#include "stages/prepare/workspace.h"

/* Each round costs one run of the checks. */
enum { ROUND_LIMIT = 12, NAMED_LIMIT = 100, RULES_SHOWN = 50 };
#define SOURCE_LIMIT (2 * MIB)
#define RECORDS_LIMIT (16 * MIB)
#define FOLDER "/tmp/.darn-lint"

EMBED_TEXT(lint_install, "config/fixers/lint-install.sh");

typedef struct Recording {
    ForkRun run;
    Buffer records; /* Each is a preset's name, a line end, the call's folder, a line end, the report, and a NUL. */
} Recording;

static const char check_script[] = "PATH=" FOLDER "/bin:$PATH exec /bin/sh -c \"$1\"";
static const char call_script[] = "PATH=" FOLDER "/bin:$PATH:node_modules/.bin:.venv/bin:venv/bin exec \"$@\"";

/* Puts the stand-ins in place, also over the project's installed tools: the fork is good for nothing else after. */
static int recorder_install(Fork *fork, Error *err) {
    SCOPED(strings_release) Strings arguments = {0};
    SCOPED(fork_run_release) ForkRun run = {0};

    strings_add(&arguments, FOLDER);
    strings_add(&arguments, fork->workspace->root);
    FOR_EACH_PRESET (preset, PRESET_LINTER) {
        SCOPED(strings_release) Strings programs = {0};
        json_to_strings(json_object_get(preset, "programs"), &programs);
        strings_add(&arguments, json_get_label(preset, "name"));
        strings_adopt(&arguments, strings_join(&programs, " "));
        strings_adopt(&arguments, preset_script(preset, "report"));
    }
    ForkCommand command = {.script = lint_install, .arguments = (const char *const *) arguments.items, .offline = true};
    int r = fork_run(fork, &command, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    SCOPED(memory_release) char *how = fork_run_describe(fork, &run);
    return error_set(err, -EIO, "cannot watch the linters: the script %s", how);
}

static int records_take(Fork *fork, Buffer *out, Error *err) {
    static const char script[] = "for f in " FOLDER "/records/*; do tr -d '\\000' <\"$f\" && printf '\\000'; done\n"
                                 "rm -f " FOLDER "/records/*";

    buffer_release(out);
    int r = fork_output(fork, script, RECORDS_LIMIT, out, err);
    /* Half a record could hold half a fix. */
    while (out->size > 0 && out->data[out->size - 1])
        out->data[--out->size] = '\0';
    return r < 0 ? r : 0;
}

/* Runs one of the project's checks, and takes at most 16 MiB of records. Release the result also after a failure. */
static int recorder_check(Fork *fork, const Check *check, const char *part, Recording *ret_recording, Error *err) {
    SCOPED(json_release) json_t *env = json_object();
    ForkCommand command = {
        .script = check_script,
        .arguments = (const char *[]){check->run, NULL},
        .env = env,
        .part = part,
        .services = SERVICES_WANTED,
    };

    json_object_update(env, check->env);
    FOR_EACH_PRESET (preset, PRESET_LINTER) {
        const char *variable = json_get_text(preset, "wrapper_variable");
        SCOPED(memory_release) char *wrapper = xformat(FOLDER "/wrap-%s", json_get_label(preset, "name"));
        json_object_update(env, json_object_get(preset, "env"));
        if (variable)
            json_set_text(env, variable, wrapper);
    }
    int r = fork_run(fork, &command, &ret_recording->run, err);
    return r < 0 || fork_run_passed(&ret_recording->run) ? r : records_take(fork, &ret_recording->records, err);
}

/* For a tool that the check calls past its stand-in: replaces the records by that of one plain call on the 'files'. */
static int recorder_call(Fork *fork, const json_t *preset, const Strings *files, Recording *recording, Error *err) {
    SCOPED(strings_release) Strings arguments = {0};
    SCOPED(fork_run_release) ForkRun run = {0};

    json_to_strings(json_object_get(preset, "plain_call"), &arguments);
    FOR_EACH_STRING (path, files)
        strings_adopt(&arguments, xformat("%s/%s", fork->workspace->root, path));
    int r = fork_run(fork, &(ForkCommand){.script = call_script, .arguments = (const char *const *) arguments.items},
                     &run, err);
    return r < 0 ? r : records_take(fork, &recording->records, err);
}

static void recording_release(Recording *recording) {
    fork_run_release(&recording->run);
    buffer_release(&recording->records);
}

typedef struct Linting {
    const Workspace *workspace;
    Strings files; /* Sorted: all of the commit's. */
    Strings rules; /* "TOOL RULE" for each fix that was made. */
} Linting;

static void linting_release(Linting *work) {
    strings_release(&work->files);
    strings_release(&work->rules);
}

static int linting_start(const Attempt *attempt, Linting *ret_work, Error *err) {
    const Workspace *workspace = attempt->fork->workspace;

    *ret_work = (Linting){.workspace = workspace};
    return repo_changes(attempt->fork->repo, NULL, &workspace->spec.commit, &ret_work->files, err);
}

/* Appends the files of the preset's language that the output names, if it looks like the tool's. With 'exactly', a
 * file's last name is not enough. */
static void preset_blames(const Linting *work, const json_t *preset, const char *output, bool exactly, Strings *out) {
    if (!preset_shows(preset, output))
        return;
    FOR_EACH_STRING (path, &work->files) {
        const char *name = exactly ? path_below(path, work->workspace->prefix) : path_name(path);
        if (name && out->count < NAMED_LIMIT && preset_handles(preset, path) && strstr(output, name))
            strings_add(out, path);
    }
}

static bool failure_is_lint(const Linting *work, const Failure *failure) {
    const Buffer *log = &failure->evidence.log;
    SCOPED(memory_release) char *output = text_printable(buffer_text(log), log->size, true);
    SCOPED(strings_release) Strings named = {0};

    FOR_EACH_PRESET (preset, PRESET_LINTER)
        preset_blames(work, preset, output, false, &named);
    return named.count > 0;
}

/* The commit's file that a tool in 'folder' means by 'name', or NULL. The caller frees it. */
static char *file_resolve(const Linting *work, const char *folder, const char *name) {
    SCOPED(memory_release) char *plain = shell_path(*name == '/' ? "" : folder, name), *full = xformat("/%s", plain);
    const char *path = path_below(full, work->workspace->root);

    return path && strings_search(&work->files, path) && !path_protection(path) ? xstrdup(path) : NULL;
}

/* Appends the fixes for what made one call fail: its errors or, if it had none, its warnings. */
static void report_read(const Linting *work, const json_t *preset, const char *folder, const char *report,
                        const char *output, Findings *out) {
    SCOPED(findings_release) Findings found = {0};
    bool any_fatal = false;

    if (!dialect_read(json_get_label(preset, "dialect"), report, &found))
        return;
    for (size_t i = 0; i < found.count; i++)
        any_fatal |= found.items[i].fatal;
    for (size_t i = 0; i < found.count; i++) {
        const Finding *finding = &found.items[i];
        SCOPED(memory_release) char *path = finding->path ? file_resolve(work, folder, finding->path) : NULL;
        if (!path || finding->fatal != any_fatal || !strstr(output, path_name(path)))
            continue;
        SCOPED(memory_release) char *rule = xformat("%s %s", json_get_label(preset, "name"), finding->rule);
        Finding *kept = findings_add(out, rule, true, finding->counting);
        if (kept)
            kept->guess = glob_match_array(json_object_get(preset, "guesses"), finding->rule, GLOB_EXACT_CASE);
        for (const Edit *edit = finding->edits; edit < finding->edits + finding->edit_count; edit++)
            finding_edit(kept, path, edit->start, edit->end, edit->text);
    }
}

/* Returns whether the preset's tool left any record. */
static bool records_read(const Linting *work, const json_t *preset, const Buffer *records, const char *output,
                         Findings *out) {
    SCOPED(memory_release) char *head = xformat("%s\n", json_get_label(preset, "name"));
    bool any = false;

    for (size_t at = 0; at < records->size; at += strlen(records->data + at) + 1) {
        const char *rest = text_after(records->data + at, head), *report = rest ? strchr(rest, '\n') : NULL;
        if (!report)
            continue;
        SCOPED(memory_release) char *folder = xstrndup(rest, (size_t) (report - rest));
        report_read(work, preset, folder, report + 1, output, out);
        any = true;
    }
    return any;
}

/* A check may call a tool by its full path, or as a module. */
static int unrecorded_read(const Linting *work, Fork *fork, const json_t *preset, const char *output, Findings *out,
                           Error *err) {
    SCOPED(recording_release) Recording recording = {0};
    SCOPED(strings_release) Strings named = {0};

    if (json_object_get(preset, "env")) {
        SCOPED(memory_release) char *folder = xformat("%s/%s", work->workspace->root, work->workspace->prefix);
        /* Many calls' messages are mixed there, so a warning need not be from one that failed. */
        if (preset_shows(preset, output))
            report_read(work, preset, folder, output, output, out);
        return 0;
    }
    if (json_object_get(preset, "plain_call"))
        preset_blames(work, preset, output, true, &named);
    int r = named.count > 0 ? recorder_call(fork, preset, &named, &recording, err) : 0;
    records_read(work, preset, &recording.records, output, out);
    return r;
}

/* Runs the checks until one fails with fixes on offer. */
static int findings_gather(const Linting *work, Attempt *attempt, Findings *out, Error *err) {
    SCOPED(fork_release) Fork fork = {0};

    int r = fork_open(work->workspace, attempt->fork->name.text, &fork, err);
    if (r >= 0)
        r = recorder_install(&fork, err);
    FOR_EACH_CHECK (check, work->workspace->spec.project) {
        SCOPED(recording_release) Recording recording = {0};
        const ForkRun *run = &recording.run;

        if (r >= 0)
            r = recorder_check(&fork, check, attempt->part, &recording, err);
        if (r < 0 || fork_run_passed(run))
            continue;
        if (run->result.end != SANDBOX_EXITED) {
            SCOPED(memory_release) char *how = fork_run_describe(&fork, run);
            verification_set(&attempt->end, VERDICT_EMPTY, "it changed nothing, as the check %s", how);
            break;
        }
        SCOPED(memory_release) char *output = text_printable(buffer_text(&run->log), run->log.size, true);
        FOR_EACH_PRESET (preset, PRESET_LINTER)
            if (r >= 0 && !records_read(work, preset, &recording.records, output, out))
                r = unrecorded_read(work, &fork, preset, output, out, err);
        if (out->count > 0)
            break;
    }
    return r;
}

static int file_mend(Fork *fork, const char *path, Findings *findings, Error *err) {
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

/* Returns 1 if it changed anything. */
static int round_run(Linting *work, Attempt *attempt, Error *err) {
    SCOPED(findings_release) Findings findings = {0};
    SCOPED(strings_release) Strings paths = {0};
    size_t before = work->rules.count;

    int r = findings_gather(work, attempt, &findings, err);
    for (size_t i = 0; i < findings.count; i++)
        strings_add(&paths, findings.items[i].path);
    strings_sort(&paths);
    for (size_t i = 0; r >= 0 && i < paths.count; i++)
        r = file_mend(attempt->fork, paths.items[i], &findings, err);
    for (size_t i = 0; i < findings.count; i++) {
        const Finding *finding = &findings.items[i];
        if (!finding->applied)
            continue;
        strings_add(&work->rules, finding->rule);
        if (!finding->guess)
            continue;
        flag_set_add(&attempt->raised, FLAG_GUESS, finding->path,
                     "it takes the compiler's suggestion `%.80s` in '%.200s'", finding->edits[0].text, finding->path);
        attempt->only_formats &= !path_is_test(finding->path);
    }
    return r < 0 ? r : work->rules.count > before;
}

static int lint_run(Attempt *attempt, Error *err) {
    SCOPED(linting_release) Linting work = {0};

    int r = linting_start(attempt, &work, err);
    if (r < 0)
        return r;
    attempt->only_formats = tools_are_installed(&work.files);
    bool going = failure_is_lint(&work, attempt->failure);
    verification_set(&attempt->end, VERDICT_EMPTY, "%s",
                     going ? "no linter or compiler offers a safe fix for what fails"
                           : "the failure mentions no fix by a linter or compiler that darn knows");
    for (size_t round = 0; going && round < ROUND_LIMIT; round++) {
        r = round_run(&work, attempt, err);
        going = r > 0;
    }

    json_t *rules = json_array();
    strings_sort(&work.rules);
    for (size_t i = 0; i < work.rules.count && i < RULES_SHOWN; i++)
        json_array_append_new(rules, json_text(work.rules.items[i]));
    json_object_set_new(attempt->details, "rules", rules);
    return r < 0 ? r : 0;
}

static bool lint_applies(const Attempt *attempt) {
    SCOPED(linting_release) Linting work = {0};
    return linting_start(attempt, &work, IGNORE_ERROR("the other fixers will report it")) >= 0 &&
           failure_is_lint(&work, attempt->failure);
}

const Fixer fixer_lint = {.kind = {"lint", (const Option[]){{0}}}, .run = lint_run, .applies = lint_applies};
