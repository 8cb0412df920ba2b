#include "stages/verify/reproduce.h"

#include "base/quantity.h"
#include "base/text.h"
#include "stages/ci/ci.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/prepare/kept/run_caches.h"
#include "stages/prepare/left_out.h"
#include "stages/prepare/versions.h"
#include "stages/prepare/workspace.h"
#include "stages/results/known.h"
#include "stages/verify/check.h"

enum { PAIR_LIMIT = 3, CANNOT_EXECUTE = 126, NOT_FOUND = 127 };

/* The program in a line such as "sh: 1: NAME: not found", or NULL. */
static char *program_in(const char *line) {
    static const char *const endings[] = {": not found", ": command not found", ": Command not found",
                                          ": No such file or directory", ": Permission denied"};
    static const char quotes[] = "'\"\xe2\x80\x98\x99";

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (!text_ends_with(line, endings[i]))
            continue;
        const char *end = line + strlen(line) - strlen(endings[i]), *start = end;
        while (start > line && !text_after(start - 1, ": "))
            start--;
        while (start < end && (*start == ' ' || strchr(quotes, *start)))
            start++;
        while (end > start && strchr(quotes, end[-1]))
            end--;
        return xstrndup(start, (size_t) (end - start));
    }
    return NULL;
}

static bool program_is_projects(const char *name, const char *root) {
    if (!strchr(name, '/') || path_is_installed(name))
        return false;
    return *name != '/' || path_below(name, root);
}

bool failure_lacks_tool(int status, const Buffer *log, const char *root, char **ret_name) {
    SCOPED(memory_release) char *text = text_printable(buffer_text(log), log->size, true), *name = NULL;
    SCOPED(strings_release) Strings lines = {0};
    Match match;
    bool could_not_run = status == CANNOT_EXECUTE || status == NOT_FOUND;

    *ret_name = NULL;
    strings_split(&lines, text, strlen(text), '\n');
    FOR_EACH_STRING (line, &lines) {
        /* Unlike a failed import, this is the interpreter's own complaint about `python3 -m`. */
        if (MATCHES("python[\\d.]*+: No module named ([\\w.]++)$", line, &match) && !strchr(match.group[1], '.')) {
            *ret_name = xstrdup(match.group[1]);
            return true;
        }
        /* The word before make's status is in the user's language. */
        if (MATCHES("\\*\\*\\* \\[.*\\] \\D{1,30}12[67]$", line, NULL)) {
            could_not_run = true;
            break;
        }
        char *named = program_in(line);
        if (named) {
            free(name);
            name = named;
        }
    }
    if (!could_not_run || (name && program_is_projects(name, root)))
        return false;
    *ret_name = MOVE(name);
    return true;
}

const char *job_lacks(const Project *project, const Evidence *evidence) {
    const char *log = buffer_text(&evidence->log);
    CiJob job = ci_job_read(project->job);

    if (evidence->result.end == SANDBOX_TIMEOUT)
        return project->timeout_usec < (uint64_t) (job.timeout_minutes ?: INT32_MAX) * USEC_PER_MINUTE
                   ? "CI would allow more time"
                   : NULL;
    if (ecosystem_out_of_step(&evidence->log))
        return NULL;
    if (ci_text_is("download_failure", log) || (evidence->denied && ci_text_is("network_failure", log)))
        return "a download failed";
    if (evidence->result.status != NOT_FOUND && ci_text_is("machine_lacks", log))
        return "it needs something that CI's machines have";
    return evidence->step.prepares ? "a step that installs failed"
           : evidence->step.secret || (job.secret && ci_text_is("secret_failure", log))
               ? "a step that needs a secret failed"
               : NULL;
}

static int cause_check(const Workspace *workspace, const Failure *failure, Error *err) {
    const Evidence *evidence = &failure->evidence;
    const char *reason = failure->verification.reason;
    SCOPED(memory_release) char *tool = NULL;

    if (evidence->result.end == SANDBOX_DISK_FULL || evidence->result.end == SANDBOX_EXPIRED)
        return error_set(err, -ENOSPC, "%s", reason);
    if (evidence->result.end == SANDBOX_SERVICE)
        return error_set(err, -ESRCH, "%s", reason);
    const char *lack = workspace->spec.project->job ? job_lacks(workspace->spec.project, evidence) : NULL;
    if (lack)
        return error_set(err, -EIO, "%s: %s", lack, reason);
    if (evidence->result.end != SANDBOX_EXITED ||
        !failure_lacks_tool(evidence->result.status, &evidence->log, workspace->root, &tool))
        return 0;
    if (!tool)
        return error_set(err, -ENOENT, "a program could not be run: %s", reason);
    return error_set(err, -ENOENT, "%s%sthe check needs '%.200s', which is not installed where a sandbox can see it",
                     evidence->step.place, *evidence->step.place ? ": " : "", tool);
}

void failure_describe(Failure *failure) {
    FailureDigest digest = evidence_digest(&failure->evidence, &failure->verification);

    free(failure->excerpt);
    failure->excerpt = digest.excerpt;
    memcpy(failure->fingerprint, digest.fingerprint, sizeof failure->fingerprint);
    failure->steady = digest.steady;
    failure->has_complaints = digest.has_complaints;
}

void failure_heed_control(const Workspace *workspace) {
    workspace->git->commit_passes = workspace->git->control.passed;
    if (workspace->git->commit_passes)
        job_note("The check passes %s, so a patch has to pass without being committed.",
                 workspace->git->uncommitted ? "once the uncommitted work is committed" : "after any new commit");
}

/* One of each pair of reruns is the control of placement.h. If that alone passes, more pairs tell whether it is luck or
 * the commit that makes it pass. The other is recorded, unless the failure is a leak, which a traced run cannot see. */
static int reruns_judge(const Workspace *workspace, Failure *failure, Error *err) {
    Recording **recording = strstr(buffer_text(&failure->evidence.log), "LeakSanitizer") ? NULL : &failure->recording;

    failure->reproduction = REPRODUCED;
    if (failure->quick && quick_check_calibrate(failure->quick, recording))
        return 0;
    failure->reproduction = REPRODUCTION_FLAKY;
    for (size_t pair = 0; pair < PAIR_LIMIT; pair++) {
        SCOPED(memory_release)
        char *plain = xformat("rerun %zu", 2 * pair + 1), *control = xformat("rerun %zu", 2 * pair + 2);
        Rerun reruns[] = {{workspace, &workspace->spec.commit, .part = plain}, {workspace, .part = control}};

        reruns[0].ret_recording = pair == 0 ? recording : NULL;
        verify_together(reruns, COUNT_OF(reruns));
        for (size_t i = 0; i < COUNT_OF(reruns); i++)
            if (reruns[i].err.code < 0)
                return error_set(err, reruns[i].err.code, "%s", reruns[i].err.message);
        bool control_passed = reruns[1].verification.verdict == VERDICT_PASSED;
        if (reruns[0].verification.verdict == VERDICT_PASSED || (pair > 0 && !control_passed))
            return 0;
        if (!control_passed)
            break;
    }
    failure->reproduction = REPRODUCED;
    failure_heed_control(workspace);
    return 0;
}

static int first_run(const Workspace *workspace, Failure *failure, Fork *ret_left, Error *err) {
    int r = checks_observe(workspace, &failure->verification, &failure->evidence, ret_left, err);
    if (r < 0)
        return r;
    strings_extend(&failure->known, &failure->evidence.known);
    if (failure->verification.verdict == VERDICT_PASSED) {
        failure->reproduction = REPRODUCTION_GREEN;
        return 0;
    }
    failure_describe(failure);
    r = cause_check(workspace, failure, err);
    return r < 0 ? left_out_explain(workspace, r, err) : 0;
}

int failure_observe(const Workspace *workspace, Failure *ret_failure, Error *err) {
    return first_run(workspace, ret_failure, NULL, err);
}

int reproduce(const Workspace *workspace, Failure *ret_failure, Error *err) {
    SCOPED(fork_release) Fork left = {0};
    SCOPED(strings_release) Strings caches = {0};
    uint64_t start_usec = realtime_usec();

    int r = first_run(workspace, ret_failure, &left, err);
    if (r < 0 || ret_failure->reproduction == REPRODUCTION_GREEN)
        return r;
    if (ret_failure->evidence.duration_usec >= CACHES_WORTHWHILE_USEC)
        caches_list(&left, start_usec, &caches);
    caches_give(&left, &caches, workspace_base(workspace), workspace->base.client);
    ret_failure->filled_caches = caches.count > 0;
    ret_failure->quick = quick_check_new(&left, &ret_failure->evidence, &ret_failure->verification);
    return reruns_judge(workspace, ret_failure, err);
}

/* Only a check that reports its tests, or does nothing but run them, can have a failure excused. And if one test of the
 * last check is all that fails, that is the new failure. */
static bool may_have_old_failures(const Workspace *workspace, const Evidence *evidence) {
    if (evidence->tests.failed == 1 && !evidence->tests.gap &&
        project_is_last_check(workspace->spec.project, evidence->check))
        return false;
    FOR_EACH_CHECK (check, workspace->spec.project)
        if (check->reports || runner_of(check, workspace->spec.repo, &workspace->spec.commit, workspace->prefix, NULL))
            return true;
    return false;
}

static bool ancestor_find(const WorkspaceSpec *spec, const char *name, CommitInfo *ret_commit) {
    return !text_empty(name) && !text_equal(name, spec->commit.hex) &&
           repo_commit(spec->repo, name, ret_commit, IGNORE_ERROR("it may have been pruned")) >= 0 &&
           history_holds(spec->repo, &spec->commit, &ret_commit->id);
}

/* A test that failed there only once failed by chance. Where the commit cannot be run, nothing is known. */
static json_t *green_survey(const Workspace *workspace, const char *last_green, const Failure *failure) {
    SCOPED(json_release) json_t *first = json_object(), *second = json_object();
    CommitInfo green;
    QuickRun quick = {failure->quick, &green.id, .part = "last green"};

    if (!ancestor_find(&workspace->spec, last_green, &green))
        return NULL;
    if (project_is_last_check(workspace->spec.project, failure->evidence.check) && !failure->evidence.tests.gap)
        quick_runs(&quick, 1, 1);
    if (quick.answer == QUICK_PASSED ||
        checks_survey(workspace, &green.id, "last green", first, IGNORE_ERROR("nothing is known then")) < 0 ||
        !survey_has_failures(first) ||
        checks_survey(workspace, &green.id, "last green", second, IGNORE_ERROR("nothing is known then")) < 0)
        return NULL;
    survey_narrow(first, second);
    return survey_has_failures(first) ? MOVE(first) : NULL;
}

/* The runs so far may have failed through the known tests alone. */
static int reproduce_without(const Workspace *workspace, const Strings *known, Failure *failure, Error *err) {
    SCOPED(failure_release) Failure before = MOVE(*failure);

    failure->baseline = MOVE(before.baseline);
    job_note("Tests that failed at the last green commit too do not block a fix: %.200s%s", known->items[0],
             known->count > 1 ? ", ..." : "");
    int r = reproduce(workspace, failure, err);
    if (r >= 0 && failure->reproduction == REPRODUCTION_GREEN) {
        failure->reproduction = REPRODUCTION_FLAKY;
        failure->verification = before.verification;
    }
    strings_extend(&failure->known, known);
    strings_sort(&failure->known);
    return r;
}

int failure_baseline(Workspace *workspace, const char *last_green, Failure *failure, Error *err) {
    const Project *project = workspace->spec.project;
    SCOPED(json_release) json_t *green = NULL, *incident = json_object();
    SCOPED(strings_release) Strings known = {0};

    if (may_have_old_failures(workspace, &failure->evidence))
        green = green_survey(workspace, last_green, failure);
    if (!green && json_array_size(project->known_failures) == 0)
        return interrupt_check(err);
    int r = checks_survey(workspace, &workspace->spec.commit, "all checks", incident, err);
    if (r < 0)
        return r;

    survey_compare(incident, &failure->evidence.tests);
    workspace->spec.baseline = failure->baseline = baseline_build(project, green, incident, &known);
    return known.count > 0 ? reproduce_without(workspace, &known, failure, err) : 0;
}

void failure_release(Failure *failure) {
    free(failure->excerpt);
    recording_release(&failure->recording);
    quick_check_release(&failure->quick);
    strings_release(&failure->known);
    json_release(&failure->baseline);
    evidence_release(&failure->evidence);
    *failure = (Failure){0};
}
