/* Jobs that read the mirror and keep it current. */

#include "base/text.h"
#include "git/content/normal.h"
#include "git/patch.h"
#include "git/remote/mirror.h"
#include "job/promote/promote.h"
#include "stages/promote/landing.h"

static json_t *ref_fetch(Repo *repo, const Job *job, const char *ref, json_t *measures) {
    const Project *project = job->project;
    Error err = {0};
    ObjectId tip;

    int r = mirror_fetch(repo, project->remote, ref, &tip, &err);
    if (r < 0)
        return json_pack("{s:o, s:b}", "error", json_text(err.message), "missing", r == -ENOENT);

    FOR_EACH_ITEM (subject, json_object_get(job->spec, "subjects")) {
        json_t *measure = NULL;
        if (text_equal(json_get_text(subject, "ref"), ref) &&
            landing_measure(repo, project, subject, &tip, &(Landing){0}, &measure,
                            IGNORE_ERROR("its own job says why")) >= 0)
            json_array_append_new(measures, json_pack("{s:O, s:o}", "subject", subject, "measure", measure));
    }
    return json_pack("{s:s}", "tip", tip.hex);
}

int job_fetch(const Job *job, json_t *result, Error *err) {
    SCOPED(repo_release) Repo *repo = NULL;
    int r = job_mirror(job, &repo, err);
    if (r < 0)
        return r;

    json_t *tips = json_object(), *measures = json_array();
    json_object_set_new(result, "tips", tips);
    json_object_set_new(result, "measures", measures);
    FOR_EACH_ITEM (ref, json_object_get(job->spec, "refs"))
        json_object_set_new(tips, json_string_value(ref), ref_fetch(repo, job, json_string_value(ref), measures));
    return 0;
}

int job_patch(const Job *job, json_t *result, Error *err) {
    ObjectId base = job_commit_id(job->spec, "base"), head = job_commit_id(job->spec, "head");
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(patch_release) Patch patch = {0};

    int r = job_mirror(job, &repo, err);
    if (r >= 0)
        r = normal_patch_for_checkout(repo, &(ContentSource){0}, &base, &head, &patch, err);
    if (r >= 0)
        json_object_set_new(result, "patch", patch_to_json(&patch));
    return r;
}
