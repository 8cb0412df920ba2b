/* The `command` stage: the operator's deploy, check and rollback commands, each run in an export of the verified
 * commit. The record "deploy" precedes the deploy command, so the rollback command runs after any part of it.
 * "checked" says when the commands had passed: what changed in the export since is not darn's to remove. */

#include "base/quantity.h"
#include "stages/common/job_events.h"
#include "stages/promote/command/host_command.h"
#include "stages/promote/command/trim_export.h"
#include "stages/promote/export.h"

/* Of what the deployments beyond `keep` wrote in their exports, a target keeps this much, and every small one. */
#define OLD_EXPORTS_LIMIT GIB
#define SMALL_EXPORT MIB
/* A backlog is worked off over several deployments. */
#define TRIM_TIME (30 * USEC_PER_SEC)

static const Option options[] = {
    {.key = "deploy", .type = OPTION_TEXT, .required = true},
    {.key = "check", .type = OPTION_TEXT},
    {.key = "rollback", .type = OPTION_TEXT, .required = true},
    {.key = "keep", .type = OPTION_INTEGER, .fallback = "5", .least = 2, .most = 1000},
    {0},
};

static char *tree_path(const StageRun *run) {
    return xformat("%s/tree", run->journal);
}

static int command_run(const StageRun *run, const char *key, Error *err) {
    SCOPED(memory_release) char *tree = tree_path(run), *label = xformat("%s command", key);
    const char *line = json_get_text(run->options, key);

    return line ? host_command_run(run, &(HostCommand){.label = label, .line = line, .directory = tree}, err) : 0;
}

static int command_gate(const StageRun *run, const char *key, StageResult *result, Error *err) {
    Error cause = {0};

    int r = command_run(run, key, &cause);
    if (host_command_has_failed(r))
        return stage_end(result, STAGE_FAILED, "%s", cause.message);
    return r < 0 ? error_set(err, r, "%s", cause.message) : 0;
}

/* 'old_bytes' adds up the exports beyond `keep`, and is NULL for one within it. */
static int earlier_trim(const StageRun *run, const json_t *step, uint64_t *old_bytes, Error *err) {
    SCOPED(memory_release) char *journal = stage_journal(run->state, json_get_int(step, "step"));
    SCOPED(json_release) json_t *checked = NULL;
    ObjectId head = object_id_of(json_get_text(step, "head"));
    uint64_t bytes = 0;

    if (host_command_is_running(journal))
        return 0;
    int r = export_trim(run, &head, journal, &bytes, err);
    if (r < 0 || !old_bytes || bytes <= SMALL_EXPORT || (*old_bytes += bytes) <= OLD_EXPORTS_LIMIT)
        return r;
    r = stage_record_read(journal, "checked", &checked, err);
    return r < 0 || !checked ? r : export_drop(journal, (uint64_t) json_get_int(checked, "time"), err);
}

/* The one that is live stays whole, since the target may point into it. This step's lease keeps their undos away. */
static void exports_bound(const StageRun *run) {
    uint64_t deadline = monotonic_usec() + TRIM_TIME, old_bytes = 0;

    for (size_t i = 1; i < json_array_size(run->earlier) && monotonic_usec() < deadline; i++) {
        bool is_old = (int64_t) i + 2 > json_get_int(run->options, "keep");
        Error err = {0};
        if (earlier_trim(run, json_array_get(run->earlier, i), is_old ? &old_bytes : NULL, &err) < 0)
            job_note("an old export stays: %s", err.message);
    }
}

static int command_apply(const StageRun *run, StageResult *result, Error *err) {
    SCOPED(memory_release) char *tree = tree_path(run);
    SCOPED(json_release) json_t *record = json_object();

    exports_bound(run);
    int r = export_stage(run, tree, err);
    if (r >= 0)
        r = stage_record_write(run->journal, "deploy", record, err);
    return r < 0 ? r : command_gate(run, "deploy", result, err);
}

static int command_check(const StageRun *run, StageResult *result, Error *err) {
    int r = command_gate(run, "check", result, err);
    SCOPED(json_release) json_t *record = json_pack("{s:I}", "time", (json_int_t) realtime_usec());

    return r < 0 || result->outcome != STAGE_PASSED ? r : stage_record_write(run->journal, "checked", record, err);
}

/* It is about to be live again. */
static void previous_restore(const StageRun *run) {
    const json_t *step = stage_previous(run);
    SCOPED(memory_release) char *journal = stage_journal(run->state, json_get_int(step, "step"));
    ObjectId head = object_id_of(json_get_text(step, "head"));
    Error err = {0};

    if (step && export_restore(run, &head, journal, &err) < 0)
        job_note("the export of commit %.12s is not whole: %s", head.hex, err.message);
}

static int command_undo(const StageRun *run, Error *err) {
    SCOPED(json_release) json_t *record = NULL;
    Error cause = {0};

    int r = stage_record_read(run->journal, "deploy", &record, err);
    if (r >= 0 && !record)
        return 0;
    if (r >= 0)
        r = export_restore(run, &run->head, run->journal, err);
    if (r >= 0) {
        previous_restore(run);
        r = command_run(run, "rollback", err);
    }
    if (r < 0)
        return error_add(err, r, "commit %.12s may still be deployed", run->head.hex);

    /* The undo may be repeated, so the journal stays until the next sweep. */
    if (!host_command_is_running(run->journal) &&
        export_trim(run, &run->head, run->journal, &(uint64_t){0}, &cause) < 0)
        job_note("the export stays: %s", cause.message);
    return 0;
}

const StageType stage_command = {
    .kind = {"command", options},
    .deploys_tree = true,
    .undoes_blindly = true,
    .verb = "run the deploy command of",
    .apply = command_apply,
    .check = command_check,
    .undo = command_undo,
    .retire = command_undo,
};
