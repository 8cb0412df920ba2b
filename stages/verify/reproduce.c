#include "stages/verify/reproduce.h"

#include <stdio.h>

#include "base/text.h"
#include "stages/common/job_events.h"
#include "stages/common/parallel.h"
#include "stages/common/paths.h"
#include "stages/prepare/left_out.h"
#include "stages/prepare/workspace.h"
#include "stages/results/digest.h"
#include "stages/verify/proof.h"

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
    bool could_not_run = status == CANNOT_EXECUTE || status == NOT_FOUND;

    *ret_name = NULL;
    strings_split(&lines, text, strlen(text), '\n');
    FOR_EACH_STRING (line, &lines) {
        /* Unlike a failed import, this is the interpreter's own complaint about `python3 -m`. */
        if (text_ends_with(line, ": No module named pytest")) {
            *ret_name = xstrdup("pytest");
            return true;
        }
        if (strstr(line, "*** [") && (text_ends_with(line, "] Error 127") || text_ends_with(line, "] Error 126"))) {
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

static int cause_check(const Workspace *workspace, const Failure *failure, Error *err) {
    const Evidence *evidence = &failure->evidence;
    const char *reason = failure->verification.reason;
    SCOPED(memory_release) char *tool = NULL;

    if (evidence->result.end == SANDBOX_DISK_FULL || evidence->result.end == SANDBOX_EXPIRED)
        return error_set(err, -ENOSPC, "%s", reason);
    if (evidence->result.end == SANDBOX_SERVICE)
        return error_set(err, -ESRCH, "%s", reason);
    if (evidence->result.end != SANDBOX_EXITED ||
        !failure_lacks_tool(evidence->result.status, &evidence->log, workspace->root, &tool))
        return 0;
    if (!tool)
        return error_set(err, -ENOENT, "a program could not be run: %s", reason);
    return error_set(err, -ENOENT, "the check needs '%.200s', which is not installed where a sandbox can see it", tool);
}

void failure_describe(Failure *failure) {
    const Evidence *evidence = &failure->evidence;
    const char *reason = failure->verification.reason;
    bool says_why = evidence->result.end == SANDBOX_EXITED && evidence->result.status != 0;
    SCOPED(memory_release)
    char *origin = xformat("%s %d %s", evidence->check, evidence->result.status, says_why ? "" : reason);
    FailureDigest digest = failure_digest(
        &(FailureOutput){buffer_text(&evidence->log), evidence->log.size, &evidence->tests, &evidence->known, origin});

    free(failure->excerpt);
    failure->excerpt =
        says_why && *digest.excerpt ? xstrdup(digest.excerpt) : xformat("%s\n%s", reason, digest.excerpt);
    free(digest.excerpt);
    snprintf(failure->fingerprint, sizeof failure->fingerprint, "%s", digest.fingerprint);
    failure->steady = digest.steady && says_why;
}

void failure_heed_control(const Workspace *workspace) {
    workspace->git->commit_passes = workspace->git->control.passed;
    if (workspace->git->commit_passes)
        job_note("The check passes %s, so a patch has to pass without being committed.",
                 workspace->git->uncommitted ? "once the uncommitted work is committed" : "after any new commit");
}

typedef struct Rerun {
    const Workspace *workspace;
    size_t number;
    bool is_control;
    Verification verification;
    Error err;
} Rerun;

static void rerun(void *reruns, size_t index) {
    Rerun *run = (Rerun *) reruns + index;
    SCOPED(memory_release) char *part = xformat("rerun %zu", run->number);

    run->err.code = run->is_control ? proof_control(run->workspace, part, &run->verification, &run->err)
                                    : verify_commit(run->workspace, &run->workspace->spec.commit, part,
                                                    &run->verification, &run->err);
}

/* One of each pair of reruns is the control of proof.h. If that alone passes, more pairs tell whether it is luck or
 * the commit that makes it pass. */
static int reruns_judge(const Workspace *workspace, Failure *failure, Error *err) {
    failure->reproduction = REPRODUCTION_FLAKY;
    for (size_t pair = 0; pair < PAIR_LIMIT; pair++) {
        Rerun reruns[] = {{workspace, 2 * pair + 1, .is_control = false},
                          {workspace, 2 * pair + 2, .is_control = true}};

        parallel_run(COUNT_OF(reruns), COUNT_OF(reruns), rerun, reruns);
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

int reproduce(const Workspace *workspace, Failure *ret_failure, Error *err) {
    Failure *failure = ret_failure;

    int r =
        verify_observe(workspace, &workspace->spec.commit, "check", &failure->verification, &failure->evidence, err);
    if (r < 0)
        return r;
    FOR_EACH_STRING (id, &failure->evidence.known)
        strings_add(&failure->known, id);
    if (failure->verification.verdict == VERDICT_PASSED) {
        failure->reproduction = REPRODUCTION_GREEN;
        return 0;
    }
    failure_describe(failure);
    r = cause_check(workspace, failure, err);
    return r < 0 ? left_out_explain(workspace, r, err) : reruns_judge(workspace, failure, err);
}

void failure_release(Failure *failure) {
    free(failure->excerpt);
    strings_release(&failure->known);
    json_release(&failure->baseline);
    evidence_release(&failure->evidence);
    *failure = (Failure){0};
}
