/* The repair on a worker's node, and the report that it leaves. */
#include "base/fs.h"
#include "base/redact.h"
#include "git/remote/mirror.h"
#include "git/remote/pack_transfer.h"
#include "job/remote/remote.h"
#include "job/repair/repair.h"
#include "stages/common/job_events.h"

#define TRANSCRIPTS_LIMIT (16 * MIB)

char *job_work_mirror(const char *state, const char *project) {
    SCOPED(memory_release) char *folder = xformat("%s/worker", state);
    return mirror_path(folder, project);
}

static int changes_add(const WorkspaceSpec *spec, const Candidates *candidates, json_t *report, Error *err) {
    for (size_t i = 0; i < candidates->count; i++) {
        json_t *value = json_array_get(json_object_get(report, "candidates"), i);
        const ObjectId *commit = &candidates->items[i].commit;
        SCOPED(patch_release) Patch patch = {0};

        json_object_del(value, "patch");
        if (!*commit->hex)
            continue;
        int r = patch_between(spec->repo, &spec->commit, commit, &patch, err);
        if (r < 0)
            return r;
        json_object_del(value, "patch_bytes");
        json_object_set_new(value, "changes", patch_to_json(&patch));
    }
    return 0;
}

static json_t *transcripts_gather(const char *folder) {
    SCOPED(strings_release) Strings names = {0};
    json_t *transcripts = json_object();
    size_t room = TRANSCRIPTS_LIMIT;

    (void) directory_list(AT_FDCWD, folder, &names, IGNORE_ERROR("no model was called"));
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        SCOPED(buffer_release) Buffer text = {0};
        if (file_read(AT_FDCWD, path, room, &text, IGNORE_ERROR("the note says so")) < 0) {
            job_note("The transcript '%s' is left out: a worker returns at most %s of them.", name,
                     size_text(TRANSCRIPTS_LIMIT).text);
            continue;
        }
        room -= text.size;
        json_object_set_new(transcripts, name, json_bytes(buffer_text(&text), text.size));
    }
    return transcripts;
}

static bool report_fits(const json_t *report, Buffer *ret_text) {
    SCOPED(json_release) json_t *masked = redact_json_prose(report);

    buffer_release(ret_text);
    json_append_line(ret_text, masked);
    return ret_text->size <= REMOTE_REPORT_LIMIT;
}

static int report_write(const char *folder, RepairResult *repair, json_t *report, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/report", folder);
    SCOPED(buffer_release) Buffer text = {0};
    bool fits = report_fits(report, &text);

    if (!fits) {
        job_note("The report is too large, so the patches that did not pass are left out.");
        FOR_EACH_ITEM (value, json_object_get(report, "candidates"))
            if (repair->candidates.items[value_index].verification.verdict != VERDICT_PASSED)
                json_object_del(value, "changes");
        fits = report_fits(report, &text);
    }
    if (!fits) {
        SCOPED(memory_release)
        char *reason = xformat("the patched files are larger than the %s that a worker may return",
                               size_text(REMOTE_REPORT_LIMIT).text);
        repair_give_up(repair, reason);
        int r = repair_result_write(repair, report, err);
        if (r < 0)
            return r;
        (void) report_fits(report, &text);
    }
    return file_replace(AT_FDCWD, path, text.data, text.size, 0600, err);
}

int job_work(const Job *job, json_t *result, Error *err) {
    const json_t *brief = json_object_get(job->spec, "brief");
    const char *folder = json_get_label(job->spec, "folder");
    SCOPED(project_release) Project *project = project_new(json_object_get(brief, "project"));
    SCOPED(memory_release) char *mirror = job_work_mirror(job->state, project->name);
    SCOPED(memory_release) char *transcripts = xformat("%s/transcripts", folder), *costs = xformat("%s/ledger", folder);
    SCOPED(json_release) json_t *report = json_object();
    SCOPED(repair_result_release) RepairResult repair = {0};
    SCOPED(repo_release) Repo *repo = NULL;

    (void) result;
    int r = repo_open(mirror, &repo, err);
    if (r < 0)
        return r;
    Handover handover = handover_read(json_object_get(brief, "handover"));
    WorkspaceSpec spec = {
        job->state, repo, job_commit_id(brief, "commit"), json_get_text(brief, "ref"), project, .handover = &handover};
    RepairOptions options = {.history = repair_history_read(json_object_get(brief, "memory")),
                             .rejected = json_object_get(brief, "rejected"),
                             .expect_green = json_get_bool(brief, "expect_green")};
    options.history.transcripts = transcripts;
    options.history.costs_file = costs;

    r = pack_transfer_read(repo, folder, json_object_get(brief, "label"), &spec.commit, err);
    if (r >= 0)
        r = repair_run(&spec, &options, &repair, err);
    if (r >= 0)
        r = repair_result_write(&repair, report, err);
    if (r >= 0)
        r = changes_add(&spec, &repair.candidates, report, err);
    if (r < 0)
        return r;
    json_object_set_new(report, "transcripts", transcripts_gather(transcripts));
    return report_write(folder, &repair, report, err);
}
