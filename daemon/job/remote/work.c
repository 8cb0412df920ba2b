/* The repair on a worker's node, and the report that it leaves. */
#include "base/fs.h"
#include "base/redact.h"
#include "base/text.h"
#include "git/remote/mirror.h"
#include "git/remote/pack_transfer.h"
#include "job/promote/promote.h"
#include "job/remote/remote.h"
#include "job/repair/repair.h"
#include "stages/common/job_events.h"

#define TRANSCRIPTS_LIMIT (16 * MIB)

char *job_work_mirror(const char *state, const char *project) {
    SCOPED(memory_release) char *folder = xformat("%s/worker", state);
    return mirror_path(folder, project);
}

static int changes_add(const WorkspaceSpec *place, json_t *report, Error *err) {
    FOR_EACH_ITEM (candidate, json_object_get(report, "candidates")) {
        SCOPED(patch_release) Patch patch = {0};
        ObjectId commit = job_commit_id(candidate, "commit");

        json_object_del(candidate, "patch");
        if (!*commit.hex)
            continue;
        int r = patch_between(place->repo, &place->commit, &commit, &patch, err);
        if (r < 0)
            return r;
        json_object_del(candidate, "patch_bytes");
        json_object_set_new(candidate, "changes", patch_to_json(&patch));
    }
    return 0;
}

static json_t *transcripts_gather(const char *folder) {
    SCOPED(strings_release) Strings names = {0};
    json_t *transcripts = json_object();
    size_t room = TRANSCRIPTS_LIMIT;

    (void) directory_list(AT_FDCWD, folder, &names, &(Error){0});
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        SCOPED(buffer_release) Buffer text = {0};
        if (file_read(AT_FDCWD, path, room, &text, &(Error){0}) < 0) {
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
    buffer_release(ret_text);
    json_append_line(ret_text, report);
    return ret_text->size <= REMOTE_REPORT_LIMIT;
}

static int report_write(const char *folder, json_t *report, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/report", folder);
    SCOPED(buffer_release) Buffer text = {0};
    Error cause = {0};

    if (!report_fits(report, &text)) {
        job_note("The report is too large, so the patches that did not pass are left out.");
        FOR_EACH_ITEM (candidate, json_object_get(report, "candidates"))
            if (!text_equal(json_get_text(candidate, "verdict"), "passed"))
                json_object_del(candidate, "changes");
        if (!report_fits(report, &text)) {
            (void) error_set(&cause, -EFBIG, "the patched files are larger than the %s that a worker may return",
                             size_text(REMOTE_REPORT_LIMIT).text);
            repair_give_up(report, &cause);
            (void) report_fits(report, &text);
        }
    }
    return file_replace(AT_FDCWD, path, text.data, text.size, 0600, err);
}

int job_work(const Job *job, json_t *result, Error *err) {
    const json_t *brief = json_object_get(job->spec, "brief");
    SCOPED(project_release) Project *project = project_new(json_object_get(brief, "project"));
    const char *state = job->state, *folder = json_get_label(job->spec, "folder");
    SCOPED(memory_release) char *mirror = job_work_mirror(state, project->name);
    SCOPED(memory_release) char *transcripts = xformat("%s/transcripts", folder);
    SCOPED(json_release) json_t *report = json_object();
    SCOPED(repo_release) Repo *repo = NULL;
    json_t *memory = json_object_get(brief, "memory");

    (void) result;
    int r = repo_open(mirror, &repo, err);
    if (r < 0)
        return r;
    WorkspaceSpec place = {state, repo, job_commit_id(brief, "commit"), json_get_text(brief, "ref"), project, NULL};
    RepairOptions options = {.rejected = json_object_get(brief, "rejected"),
                             .memory = memory,
                             .expect_green = json_get_bool(brief, "expect_green")};
    json_set_text(memory, "transcripts", transcripts);
    json_object_set_new(memory, "ledger", json_sprintf("%s/ledger", folder));

    r = pack_transfer_read(repo, folder, json_object_get(brief, "label"), &place.commit, err);
    if (r >= 0)
        r = repair_run(&place, &options, report, NULL, err);
    if (r >= 0)
        r = changes_add(&place, report, err);
    if (r < 0)
        return r;
    json_object_set_new(report, "transcripts", transcripts_gather(transcripts));
    SCOPED(json_release) json_t *masked = redact_json_prose(report);
    return report_write(folder, masked, err);
}
