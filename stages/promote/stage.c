#include "stages/promote/stage.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"

static const StageType *const types[] = {
    &stage_worktree, &stage_release, &stage_command, &stage_push, &stage_pr,
};

const ConfigKind *stage_kind_at(size_t index) {
    return index < COUNT_OF(types) ? &types[index]->kind : NULL;
}

const StageType *stage_type(const json_t *options) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_equal(types[i]->kind.name, json_get_text(options, "type")))
            return types[i];
    return NULL;
}

char *stage_target(const char *project, const json_t *options) {
    const char *path = json_get_text(options, "path");
    return path ? xstrdup(path) : xformat("%s/%s", project, json_get_label(options, "name"));
}

char *stage_target_of(const char *project, const json_t *options, int64_t incident, const char *ref, const char *sha) {
    const StageType *type = stage_type(options);
    SCOPED(memory_release) char *branch = type && type->branch ? type->branch(incident, ref, sha) : NULL;

    return branch ? xformat("%s:%s", project, branch) : stage_target(project, options);
}

char *stage_journal(const char *state, int64_t step) {
    return xformat("%s/journal/%" PRId64, state, step);
}

const json_t *stage_previous(const StageRun *run) {
    FOR_EACH_ITEM (step, run->earlier)
        if (json_get_int(step, "step") < run->step)
            return step;
    return NULL;
}

int stage_end(StageResult *result, StageOutcome outcome, const char *format, ...) {
    FORMAT_ARGUMENTS_INTO(result->reason, format);
    result->outcome = outcome;
    return 0;
}

void stage_result_write(const StageResult *from, json_t *result) {
    json_set_int(result, "outcome", from->outcome);
    json_set_text(result, "reason", from->reason);
    json_set_text(result, "moved_to", from->moved_to.hex);
    json_set_int(result, "wait", (int64_t) from->wait_usec);
}

StageResult stage_result_read(const json_t *result) {
    int64_t outcome = json_is_integer(json_object_get(result, "outcome")) ? json_get_int(result, "outcome") : -1;
    StageResult read = {.wait_usec = json_get_int(result, "wait")};

    snprintf(read.moved_to.hex, sizeof read.moved_to.hex, "%s", json_get_label(result, "moved_to"));
    stage_end(&read, outcome < 0 || outcome > STAGE_HALTED ? STAGE_FAILED : (StageOutcome) outcome, "%s",
              json_get_label(result, "reason"));
    return read;
}

int stage_record_write(const char *journal, const char *name, const json_t *record, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/%s.json", journal, name);
    return json_file_replace(AT_FDCWD, path, record, 0600, err);
}

int stage_record_read(const char *journal, const char *name, json_t **ret_record, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/%s.json", journal, name);

    *ret_record = NULL;
    if (access(path, F_OK) < 0 && errno == ENOENT)
        return 0;
    int r = json_file_read(AT_FDCWD, path, MIB, ret_record, err);
    return r < 0 ? error_add(err, r, "reading the journal '%s'", journal) : 0;
}
