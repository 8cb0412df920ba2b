/* The `command` stage: the operator's deploy, check and rollback commands, each run in an export of the verified
 * commit. The record "deploy" precedes the deploy command, so the rollback command runs after any part of it. */
#include "base/fs.h"
#include "stages/export.h"
#include "stages/operator.h"

static const Option options[] = {
    {.key = "deploy", .type = OPTION_TEXT, .required = true},
    {.key = "check", .type = OPTION_TEXT},
    {.key = "rollback", .type = OPTION_TEXT, .required = true},
    {0},
};

static char *tree_path(const StageRun *run) {
    return xformat("%s/tree", run->journal);
}

static int command_run(const StageRun *run, const char *key, Error *err) {
    SCOPED(memory_release) char *tree = tree_path(run), *label = xformat("%s command", key);
    const char *line = json_get_text(run->options, key);

    return line ? operator_run(run, &(OperatorCommand){.label = label, .line = line, .directory = tree}, err) : 0;
}

static int command_gate(const StageRun *run, const char *key, StageResult *result) {
    Error cause = {0};
    return command_run(run, key, &cause) < 0 ? stage_end(result, STAGE_FAILED, "%s", cause.message) : 0;
}

static int command_apply(const StageRun *run, StageResult *result, Error *err) {
    SCOPED(memory_release) char *tree = tree_path(run);
    SCOPED(json_release) json_t *record = json_object();

    int r = export_commit(run->repo, &run->head, tree, err);
    if (r >= 0)
        r = stage_record_write(run->journal, "deploy", record, err);
    return r < 0 ? r : command_gate(run, "deploy", result);
}

static int command_check(const StageRun *run, StageResult *result, Error *err) {
    (void) err;
    return command_gate(run, "check", result);
}

static int command_undo(const StageRun *run, Error *err) {
    SCOPED(json_release) json_t *record = NULL;

    int r = stage_record_read(run->journal, "deploy", &record, err);
    if (r >= 0 && record)
        r = command_run(run, "rollback", err);
    return r < 0 ? error_add(err, r, "commit %.12s may still be deployed", run->head.hex) : 0;
}

const StageType stage_command = {
    .kind = {"command", options},
    .deploys_tree = true,
    .verb = "run the deploy command of",
    .apply = command_apply,
    .check = command_check,
    .undo = command_undo,
    .retire = command_undo,
};
