#include "stages/prepare/origin.h"

#include "base/fields.h"
#include "base/ref.h"
#include "base/text.h"
#include "git/remote/mirror.h"

const char *const origin_names[] = {
    [ORIGIN_UNTRUSTED] = "untrusted", [ORIGIN_TRUSTED] = "trusted", [ORIGIN_DEFAULT] = "default", NULL};

static const Field handover_fields[] = {
    FIELD(Handover, commit),
    FIELD_ENUM(Handover, origin, origin_names),
    FIELD_LABEL(Handover, supplement),
    FIELD(Handover, secret),
    FIELD(Handover, default_ref),
    FIELD(Handover, secret_files),
    {0},
};

Handover handover_read(const json_t *value) {
    Handover handover;

    fields_read(handover_fields, value, &handover);
    return handover;
}

json_t *handover_to_json(const Handover *handover) {
    return fields_write(handover_fields, handover);
}

bool history_holds(Repo *repo, const ObjectId *tip, const ObjectId *commit) {
    int64_t ahead = 1;
    return text_equal(tip->hex, commit->hex) ||
           (repo_count(repo, tip, commit, &ahead, IGNORE_ERROR("false then")) >= 0 && ahead == 0);
}

Origin origin_of(const WorkspaceSpec *spec) {
    const char *usual = spec->project->ref, *ref = spec->ref ?: usual;
    const ObjectId *commit = text_equal(spec->merge.commit.hex, spec->commit.hex) ? &spec->merge.head : &spec->commit;
    ObjectId tip;

    if (spec->checkout)
        return ORIGIN_TRUSTED;
    if (spec->handover && text_equal(spec->handover->commit, spec->commit.hex))
        return spec->handover->origin;
    if (!text_after(ref, REF_BRANCH_PREFIX) ||
        mirror_tip(spec->repo, ref, &tip, IGNORE_ERROR("so it is untrusted")) < 0 ||
        !history_holds(spec->repo, &tip, commit))
        return ORIGIN_UNTRUSTED;
    return text_equal(spec->ref, usual) ? ORIGIN_DEFAULT : ORIGIN_TRUSTED;
}
