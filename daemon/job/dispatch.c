/* The table of jobs, and job_main(). */
#include "job/job.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"
#include "job/forge/post.h"
#include "job/forge/triage.h"
#include "job/init/init.h"
#include "job/promote/promote.h"
#include "job/remote/remote.h"
#include "job/repair/apply.h"
#include "job/repair/race.h"
#include "job/sandbox/sandbox.h"
#include "sandbox/terms.h"
#include "stages/common/job_events.h"
#include "stages/common/timing.h"
#include "stages/promote/worktree/writer.h"

#define SPEC_LIMIT (512 * MIB)

static const struct {
    const char *name;
    JobFunction run;
} jobs[] = {
    {"apply", job_apply},
    {"watch", job_watch},
    {"fix", job_fix},
    {"try", job_try},
    {"init", job_init},
    {"sandbox-create", job_sandbox_create},
    {"sandbox-diff", job_sandbox_diff},
    {"sandbox-behind", job_sandbox_behind},
    {"sandbox-list", job_sandbox_list},
    {"sandbox-project", job_sandbox_project},
    {"sandbox-change", job_sandbox_change},
    {"race", job_race},
    {"submission", job_race},
    {"warm", job_warm},
    {"pack", job_pack},
    {"work", job_work},
    {"accept", job_accept},
    {"nomad", job_nomad},
    {"fetch", job_fetch},
    {"triage", job_triage},
    {"forge-poll", job_forge_poll},
    {"gate", job_gate},
    {"stage", job_stage},
    {"undo", job_undo},
    {"patch", job_patch},
    {"post", job_post},
    {"notify", job_notify},
    {"export", job_export},
    {"shell", job_shell},
    {"sweep", job_sweep},
    {"unapply", job_unapply},
    {"backup", job_backup},
    {"restore", job_restore},
    {"inspect", job_inspect},
    {"check-config", job_check_config},
    {"gateway", job_gateway},
};

static void secrets_withhold(const json_t *spec) {
    SCOPED(json_release) json_t *terms = NULL;
    SCOPED(strings_release) Strings paths = {0};
    const char *state = json_get_text(spec, "state");
    Error err = {0};

    /* Only a state directory that a darnd has used has the file. */
    int r = state ? terms_read(state, TERMS_FILE, &terms, NULL, &err) : 0;
    if (r < 0 && r != -ENOENT && r != -EACCES && r != -ENOTDIR)
        job_note("darn's secret files are not known: %s", err.message);
    terms_secrets(terms, &paths);
    withheld_set(&paths);
}

static int run(json_t *result, Error *err) {
    SCOPED(buffer_release) Buffer input = {0};
    SCOPED(json_release) json_t *spec = NULL;

    int r = fd_read_all(STDIN_FILENO, SPEC_LIMIT, &input);
    if (r >= 0)
        r = json_parse(input.data, input.size, &spec, err);
    if (r < 0)
        return error_add(err, -EINVAL, "cannot read the job");
    redact_watch(json_object_get(spec, "secret_files"));
    secrets_withhold(spec);
    SCOPED(project_release) Project *project = project_new(json_object_get(spec, "project"));
    if (json_object_get(spec, "job_choice"))
        project_update(&project, json_pack("{s:O}", "job_choice", json_object_get(spec, "job_choice")));
    const Job job = {spec, json_get_label(spec, "state"), project, json_object_get(spec, "baseline")};
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        if (text_equal(jobs[i].name, json_get_text(spec, "job")))
            return jobs[i].run(&job, result, err);
    return error_set(err, -EINVAL, "there is no job '%s'", json_get_label(spec, "job"));
}

int job_main(void) {
    SCOPED(json_release) json_t *result = json_object();
    Error err = {0};

    timing_start();
    int r = run(result, &err);
    if (r >= 0) {
        job_event("result", MOVE(result));
        return EXIT_DONE;
    }
    int status = r == -EINVAL                                                  ? EXIT_USAGE
                 : r == JOB_FAILED || r == PATCH_CONFLICT || r == WRITER_MOVED ? EXIT_FAILED
                                                                               : EXIT_HOST;
    job_event("error", json_pack("{s:o, s:i}", "message", json_text(err.message), "exit", status));
    return status;
}
