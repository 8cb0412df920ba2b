#include "base/fs.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/fix/progress.h"
#include "cli/fix/summary.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/sandbox/policy_options.h"
#include "words/view.h"

enum { FIXER_LIMIT = 64, COUNT_LIMIT = 8 };

static int fixer_add(json_t *fixers, const char *given, Error *err) {
    const char *equals = strchr(given, '=');
    SCOPED(memory_release) char *name = xstrndup(given, strcspn(given, "="));

    if (!text_is_name(name))
        return error_set(err, -EINVAL,
                         "--fixer takes NAME=CMD or a built-in fixer, not '%.80s'; a name is up to 64 letters, digits, "
                         "'.', '_' and '-'",
                         given);
    FOR_EACH_ITEM (fixer, fixers)
        if (text_equal(json_get_text(fixer, "name"), name))
            return error_set(err, -EINVAL, "two fixers are named '%s'", name);
    if (json_array_size(fixers) >= FIXER_LIMIT)
        return error_set(err, -EINVAL, "more than %d fixers are given", FIXER_LIMIT);
    int r = equals ? option_command_check("--fixer", equals + 1, err) : 0;
    if (r >= 0)
        json_array_append_new(fixers, json_pack("{s:s, s:s, s:s*}", "name", name, "use", equals ? "command" : name,
                                                "run", equals ? equals + 1 : NULL));
    return r;
}

static int project_describe(const Invocation *call, json_t *project, Error *err) {
    SCOPED(strings_release) Strings fixers = {0}, jobs = {0};

    int r = recipe_options_read(call, project, err);
    if (invocation_has(call, "offline"))
        json_object_set_new(project, "offline", json_true());
    invocation_values(call, "job", &jobs);
    if (jobs.count > 0 && (invocation_has(call, "check") || invocation_has(call, "setup")))
        return error_set(err, -EINVAL, "a job brings its own set-up and check, so --job excludes --setup and --check");
    if (jobs.count > 0)
        json_object_set_new(project, "job_choice", json_pack("{s:o}", "only", json_from_strings(&jobs)));
    invocation_values(call, "fixer", &fixers);
    if (fixers.count > 0)
        json_object_set_new(project, "fixers", json_array());
    for (size_t i = 0; r >= 0 && i < fixers.count; i++)
        r = fixer_add(json_object_get(project, "fixers"), fixers.items[i], err);
    return r;
}

static int model_options_read(const Invocation *call, json_t *spec, Error *err) {
    const char *config = invocation_value(call, "config"), *count = invocation_value(call, "count");
    SCOPED(memory_release) char *path = config ? path_absolute(config) : NULL;
    int64_t number = 0;

    int r = count ? argument_integer("--count", count, 1, COUNT_LIMIT, &number, err) : 0;
    if (path)
        json_set_text(spec, "config", path);
    invocation_copy(call, (const char *[]){"model", NULL}, spec);
    if (count)
        json_set_int(spec, "count", number);
    return r;
}

static int spec_build(const Invocation *call, json_t *spec, Error *err) {
    int r = option_directory(invocation_operand(call, 0) ?: ".", spec, err);
    if (r >= 0)
        r = policy_options_read(call, spec, err);
    if (r >= 0)
        r = model_options_read(call, spec, err);
    json_object_set_new(spec, "apply", json_boolean(invocation_has(call, "apply")));
    json_object_set_new(spec, "project", json_object());
    return r < 0 ? r : project_describe(call, json_object_get(spec, "project"), err);
}

static char *apply_command(const json_t *result, bool managed, const char *patch_path) {
    SCOPED(buffer_release) Buffer top = {0};

    json_bytes_read(json_object_get(result, "directory_bytes"), &top);
    SCOPED(memory_release) char *folder = text_shell_quote(buffer_text(&top)), *file = text_shell_quote(patch_path);
    /* In a folder that some repository around it ignores, git would skip every file and report success. */
    return xformat("git -C %s%s apply --whitespace=nowarn %s", folder, managed ? "" : " --git-dir=/dev/null", file);
}

/* Its name comes from its content, so that no later run replaces it with another patch. The caller frees *ret_path. */
static int patch_write(const Invocation *call, const json_t *candidate, char **ret_path, Error *err) {
    SCOPED(memory_release) char *folder = xformat("%s/patches-%u", call->state, (unsigned) geteuid());
    SCOPED(buffer_release) Buffer diff = {0};

    *ret_path = xformat("%s/%.12s.patch", folder, candidate_view_read(candidate).commit);
    json_bytes_read(json_object_get(candidate, "patch_bytes"), &diff);
    int r = directory_create(AT_FDCWD, folder, 0700, err);
    if (r >= 0)
        r = file_replace(AT_FDCWD, *ret_path, diff.data, diff.size, 0600, err);
    return r < 0 ? error_add(err, r, "cannot save the patch") : 0;
}

static int interruption_explain(const Invocation *call, const json_t *proved, Error *err) {
    CandidateView candidate = candidate_view_read(proved);
    SCOPED(memory_release) char *path = NULL;

    if (patch_write(call, proved, &path, IGNORE_ERROR("the interruption is what counts")) < 0)
        return -EINTR;
    return error_set(err, -EINTR,
                     "interrupted. The patch from %s had passed its check%s, though other checks may not have seen it. "
                     "Nothing was changed; it is saved as %s",
                     candidate.fixer, json_array_size(candidate.flags) > 0 ? ", flagged" : "", path);
}

static int patch_save(const Invocation *call, const FixView *fix, json_t *result, Error *err) {
    SCOPED(memory_release) char *path = NULL;

    int r = patch_write(call, fix->winner, &path, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *command = apply_command(result, fix->managed, path);
    json_set_text(result, "patch_file", path);
    /* A proof for --apply that did not hold leaves nothing to recommend. */
    json_set_text(result, "apply_command", fix->withdrawn ? NULL : command);
    return 0;
}

static int patch_apply(const Invocation *call, json_t *result, Error *err) {
    SCOPED(json_release) json_t *applied = NULL;
    SCOPED(json_release)
    json_t *spec =
        json_pack("{s:O, s:O, s:O}", "seen", json_object_get(result, "seen"), "directory",
                  json_object_get(result, "directory_bytes"), "patch", json_object_get(result, "winning_patch"));

    int r = job_run("apply", call->state, spec, &(JobWatcher){.uninterruptible = true}, &applied, err);
    if (r < 0)
        return error_add(err, r, "the patch is saved as %s, but was not applied", json_get_label(result, "patch_file"));
    json_object_set_new(result, "applied", json_true());
    return 0;
}

static int fix_run(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *spec = json_object(), *totals = json_object(), *result = NULL;

    int r = spec_build(call, spec, err);
    if (r < 0 || (r = progress_job_run(call, "fix", spec, totals, &result, err)) < 0)
        return json_object_get(totals, "proved") ? interruption_explain(call, json_object_get(totals, "proved"), err)
                                                 : r;
    json_object_update(result, totals);
    json_object_set_new(result, "applied", json_false());

    FixView fix = fix_view_read(result);
    if (fix.winner)
        r = patch_save(call, &fix, result, err);
    if (r >= 0 && fix.outcome == FIX_FIXED && invocation_has(call, "apply"))
        r = patch_apply(call, result, err);
    if (r < 0)
        return r;

    json_object_del(result, "winning_patch");
    json_object_del(result, "managed");
    json_object_del(result, "seen");
    json_object_del(result, "baseline");
    json_object_del(result, "job_choice");
    /* These commits went with the scratch repository. */
    FOR_EACH_ITEM (candidate, fix.candidates)
        json_object_del(candidate, "commit");
    if (call->json)
        print_json(result);
    else
        fix_summary_print(result);
    if (fix.outcome == FIX_FIXED || fix.outcome == FIX_GREEN)
        return EXIT_DONE;
    return fix.outcome == FIX_INFRA ? EXIT_HOST : EXIT_FAILED;
}

static const CommandOption options[] = {
    {.name = "check", .value = "CMD", .help = "what must pass (default: from .darn.yaml, the jobs of CI, or detected)"},
    {.name = "job", .value = "NAME", .help = "run only this job of the project's CI", .repeats = true},
    {.name = "setup", .value = "CMD", .help = "run this before the check"},
    {.name = "fixer",
     .value = "NAME=CMD",
     .help = "race this in place of the default fixers; NAME alone is a built-in one",
     .repeats = true},
    {.name = "config", .value = "FILE", .help = "your own configuration file, for its 'models'"},
    {.name = "model", .value = "NAME", .help = "ask this model of that file if no free fixer finds a fix"},
    {.name = "count", .value = "N", .help = "how many of the model's attempts to race (default: 1)"},
    {.name = "timeout", .value = "TIME", .help = "the limit for each command (default: 10m)"},
    {.name = "apply", .help = "write the winning patch into DIR, unless it is flagged"},
    {.name = "offline", .help = "allow no registry unasked, and download no toolchain or image"},
    {.name = "images", .value = "HOST", .help = "another registry that images may come from", .repeats = true},
    {.name = "as-of", .value = "DATE", .help = "hide packages published later (default: now, or an old commit's date)"},
    LIMIT_OPTIONS,
    SYSTEM_OPTIONS,
    {.name = "verbose", .help = "show the output of every command", .letter = 'v'},
    {0},
};

const Command command_fix = {
    .name = "fix",
    .summary = "Find a patch that makes a folder's failing check pass",
    .operands = "[DIR]",
    .details = "It copies DIR as it stands into a sandbox, races the fixers in forks of it, and verifies each patch\n"
               "in a fresh fork. DIR changes only with --apply. A fixer finds the failing check's output in the file\n"
               "$DARN_FAILURE_LOG.\n"
               "\n"
               "The default fixers are those of format, lint, own-edits, scripts, expect, dependency, replay, merge\n"
               "and revert that fit the failure. agent, claude-code and codex call a model, and need --config.\n"
               "\n"
               "Exit status: 0 green or fixed; 1 partial, needs-review, unfixed or flaky; 2 usage; 3 infra.",
    .examples = "darn fix\n"
                "darn fix --check 'make lint' --apply\n"
                "darn fix --config ~/darn.yaml --model default\n"
                "darn fix shop --check 'npm test' --fixer format --fixer codegen='npm run generate'",
    .options = options,
    .run = fix_run,
};
