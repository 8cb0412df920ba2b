/* The jobs that enter and undo a promotion stage. */
#include <sys/file.h>

#include "base/fs.h"
#include "job/promote/promote.h"
#include "job/repair/merged.h"
#include "stages/common/job_events.h"
#include "stages/common/usage.h"
#include "stages/promote/command/host_command.h"

typedef struct OpenStep {
    StageRun run;
    const StageType *type;
    char *journal, *oldest_journal;
    int lock_fd;
} OpenStep;

static void step_release(OpenStep *step) {
    repo_release(&step->run.repo);
    free(step->journal);
    free(step->oldest_journal);
    fd_release(&step->lock_fd);
}

/* The lock makes an undo wait until a killed job is really gone. */
static int journal_claim(const char *state, OpenStep *step, Error *err) {
    SCOPED(memory_release) char *journals = path_parent(step->journal);

    int r = directory_create(AT_FDCWD, step->journal, 0700, err);
    if (r >= 0)
        r = directory_sync(AT_FDCWD, journals, err);
    if (r >= 0)
        r = directory_sync(AT_FDCWD, state, err);
    if (r < 0)
        return r;
    step->lock_fd = open(step->journal, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (step->lock_fd < 0 || flock(step->lock_fd, LOCK_EX) < 0)
        return error_add(err, -errno, "cannot lock '%s'", step->journal);
    return 0;
}

static int step_open(const Job *job, OpenStep *step, Error *err) {
    const char *state = job->state;
    const json_t *beneath = json_object_get(job->spec, "beneath");
    int64_t id = json_get_int(job->spec, "step");
    int64_t oldest = json_get_int(json_array_get(beneath, json_array_size(beneath) - 1), "step");

    step->journal = stage_journal(state, id);
    step->oldest_journal = stage_journal(state, oldest ?: id);
    step->run = (StageRun){
        .state = state,
        .project = job->project,
        .baseline = job->baseline,
        .options = json_object_get(job->spec, "options"),
        .incident = json_object_get(job->spec, "incident"),
        .background = json_object_get(job->spec, "background"),
        .config_file = json_object_get(job->spec, "config_file"),
        .secret_files = json_object_get(job->spec, "secret_files"),
        .earlier = json_object_get(job->spec, "earlier"),
        .step = id,
        .base = job_commit_id(job->spec, "base"),
        .head = job_commit_id(job->spec, "head"),
        .from_checkout = json_get_bool(job->spec, "from_checkout"),
        .journal = step->journal,
        .oldest_journal = step->oldest_journal,
    };
    step->type = stage_type(step->run.options);
    if (!step->type)
        return error_set(err, -EINVAL, "there is no stage type '%s'", json_get_label(step->run.options, "type"));
    int r = job_mirror(job, &step->run.repo, err);
    return r < 0 ? r : journal_claim(state, step, err);
}

/* Runs the stage's `before` or `after`, if it has one. */
static int bracket_run(const StageRun *run, const char *key, const char *result, Error *err) {
    SCOPED(memory_release) char *label = xformat("%s command", key);
    HostCommand command = {
        .label = label, .line = json_get_text(run->options, key), .directory = "/", .result = result};

    return command.line ? host_command_run(run, &command, err) : 0;
}

/* The stage has come to rest, so a failure here changes nothing. */
static void after_run(const StageRun *run, const char *result) {
    Error err = {0};
    if (bracket_run(run, "after", result, &err) < 0)
        job_event("warning", json_pack("{s:o}", "text", json_text(err.message)));
}

/* A step that is resumed runs `before` only until that has passed. */
static int step_admit(const OpenStep *step, StageResult *end, Error *err) {
    SCOPED(json_release) json_t *admitted = NULL, *mark = json_object();
    bool once = step->type->resumes && json_get_text(step->run.options, "before");
    Error cause = {0};

    int r = once ? stage_record_read(step->journal, "admitted", &admitted, err) : 0;
    if (r >= 0 && !admitted)
        r = host_command_prepare(&step->run, err);
    if (r < 0 || admitted)
        return r;
    /* A refusal here says nothing against the candidate, so it waits its turn. */
    if (bracket_run(&step->run, "before", NULL, &cause) < 0)
        return stage_end(end, STAGE_BLOCKED, "%s", cause.message);
    return once ? stage_record_write(step->journal, "admitted", mark, err) : 0;
}

static bool is_in_place(StageOutcome outcome) {
    return outcome == STAGE_PASSED || outcome == STAGE_HALTED;
}

static int step_enter(const OpenStep *step, StageResult *end, Error *err) {
    int r = step_admit(step, end, err);
    if (r < 0 || end->outcome != STAGE_PASSED)
        return r;
    r = step->type->apply(&step->run, end, err);
    if (r >= 0 && end->outcome == STAGE_PASSED && step->type->check)
        r = step->type->check(&step->run, end, err);
    if (r >= 0 && end->outcome != STAGE_FAILED && end->outcome != STAGE_PENDING)
        after_run(&step->run, is_in_place(end->outcome) ? "passed" : "skipped");
    return r;
}

/* darnd.service makes every folder read-only that the operator has not named. */
static void read_only_explain(char *reason, size_t size) {
    static const char hint[] = " (under systemd, add the folder to ReadWritePaths= with `systemctl edit darnd`)";

    if (strstr(reason, strerror(EROFS)))
        memcpy(reason + strnlen(reason, size - sizeof hint), hint, sizeof hint);
}

int job_stage(const Job *job, json_t *result, Error *err) {
    SCOPED(step_release) OpenStep step = {.lock_fd = -1};
    StageResult end = {0};

    int r = step_open(job, &step, err);
    /* A stage that resumes only publishes a commit, for CI to merge again. */
    if (r >= 0 && step.type->deploys_tree && !step.type->resumes)
        r = merged_verify_alone(job, &step.run, &end, err);
    if (r >= 0 && end.outcome == STAGE_PASSED)
        r = step_enter(&step, &end, err);
    read_only_explain(err->message, sizeof err->message);
    read_only_explain(end.reason, sizeof end.reason);
    if (r < 0)
        return r;

    if (end.outcome > STAGE_FAILED && end.outcome < STAGE_PENDING)
        (void) tree_remove(AT_FDCWD, step.journal, IGNORE_ERROR("the next sweep removes it"));
    json_object_set_new(result, "usage", usage_total_json());
    stage_result_write(&end, result);
    return 0;
}

static int covered_retire(const Job *job, const json_t *covered, Error *err) {
    SCOPED(json_release) json_t *own = json_deep_copy(job->spec);
    SCOPED(step_release) OpenStep step = {.lock_fd = -1};

    json_object_update(own, (json_t *) covered);
    int r = step_open(&(Job){own, job->state, job->project, job->baseline}, &step, err);
    if (r >= 0)
        r = host_command_stop(&step.run, err);
    return r < 0 || !step.type->retire ? r : step.type->retire(&step.run, err);
}

int job_undo(const Job *job, json_t *result, Error *err) {
    SCOPED(step_release) OpenStep step = {.lock_fd = -1};

    int r = step_open(job, &step, err);
    bool opened = r >= 0;
    if (opened)
        r = host_command_stop(&step.run, err);
    if (r >= 0)
        r = step.type->undo(&step.run, err);
    FOR_EACH_ITEM (covered, json_object_get(job->spec, "beneath"))
        r = r < 0 ? r : covered_retire(job, covered, err);
    /* The disk or the remote may well take it next time, and a target that is left half way is the worst outcome. */
    if ((r == -EIO || r == -ENOSPC || r == -EDQUOT || r == -EHOSTUNREACH || r == -EAGAIN) &&
        !json_get_bool(job->spec, "last_try")) {
        json_set_text(result, "again", err->message);
        return 0;
    }
    if (opened)
        after_run(&step.run, r < 0 ? "stuck" : "undone");
    return r;
}
