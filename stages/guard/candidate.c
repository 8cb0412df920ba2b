#include "stages/guard/candidate.h"

#include "base/quantity.h"
#include "stages/common/job_events.h"
#include "stages/guard/flags/flags.h"
#include "stages/guard/proposal.h"

/* A refused patch is only a suggestion, and may be of any size. */
#define REFUSED_DIFF_LIMIT MIB

void candidate_take_patch(Candidate *candidate, Patch *patch) {
    patch_release(&candidate->patch);
    candidate->patch = MOVE(*patch);
}

const json_t *candidate_left(const Candidate *candidate) {
    return json_object_get(candidate->details, "left");
}

void candidate_leave(Candidate *candidate, json_t *red) {
    SCOPED(strings_release) Strings names = {0};

    json_object_update_missing_new(candidate->details, json_pack("{s:[]}", "left"));
    json_array_append_new(json_object_get(candidate->details, "left"), red);
    FOR_EACH_ITEM (item, candidate_left(candidate))
        strings_add(&names, json_get_label(item, "name"));
    SCOPED(memory_release) char *all = strings_join(&names, "', '");
    if (candidate->verification.verdict == VERDICT_PASSED && !candidate->flags)
        verification_set(&candidate->verification, VERDICT_PASSED, "it mends only part: '%.400s' %s red", all,
                         names.count > 1 ? "stay" : "stays");
}

Candidate candidate_copy(const Candidate *candidate) {
    Candidate copy = *candidate;

    copy.name = xstrdup(candidate->name);
    copy.details = json_deep_copy(candidate->details);
    copy.sources = copy.chain = copy.dropped = (Strings){0};
    copy.flag_reasons = copy.makers = NULL;
    copy.patch = (Patch){0};
    strings_extend(&copy.sources, &candidate->sources);
    strings_extend(&copy.chain, &candidate->chain);
    strings_extend(&copy.dropped, &candidate->dropped);
    patch_select(&candidate->patch, NULL, NULL, &copy.patch);
    return copy;
}

void candidate_report(const Candidate *candidate, const char *state) {
    json_t *event = json_object();

    json_set_text(event, "fixer", candidate->name);
    json_set_text(event, "state", state ? state : verdict_name(candidate->verification.verdict));
    json_set_text(event, "reason", state ? "" : candidate->verification.reason);
    if (!state)
        json_object_set_new(event, "flags", flags_to_json(candidate->flags));
    job_event("candidate", event);
}

static int diff_add(const Candidate *candidate, json_t *value, Error *err) {
    SCOPED(buffer_release) Buffer diff = {0};

    int r = patch_format(&candidate->patch, &diff, err);
    if (r < 0)
        return error_add(err, r, "cannot show the patch of '%s'", candidate->name);
    if (candidate->verification.verdict == VERDICT_REFUSED && diff.size > REFUSED_DIFF_LIMIT) {
        diff.size = REFUSED_DIFF_LIMIT;
        buffer_puts(&diff, "\n[darn left out the rest of this patch]\n");
    }
    json_object_set_new(value, "patch", json_textn(buffer_text(&diff), diff.size));
    json_object_set_new(value, "patch_bytes", json_bytes(buffer_text(&diff), diff.size));
    return 0;
}

void candidate_report_proved(const Candidate *candidate) {
    SCOPED(json_release) json_t *event = NULL;

    if (candidate_to_json(candidate, &event, IGNORE_ERROR("the result says why")) >= 0)
        job_event("proved", MOVE(event));
}

int candidate_to_json(const Candidate *candidate, json_t **ret_value, Error *err) {
    SCOPED(json_release) json_t *value = json_object();

    json_set_text(value, "fixer", candidate->name);
    json_set_text(value, "verdict", verdict_name(candidate->verification.verdict));
    json_set_text(value, "reason", candidate->verification.reason);
    json_object_set_new(value, "flags", flags_to_json(candidate->flags));
    json_object_set_new(value, "files", patch_paths_json(&candidate->patch));
    json_object_set_new(value, "dropped", json_from_strings(&candidate->dropped));
    json_object_set_new(value, "flag_reasons", json_deep_copy(candidate->flag_reasons) ?: json_array());
    json_object_set_new(value, "dropped_hunks", json_array());
    json_set_text(value, "digest", *candidate->summary.digest ? candidate->summary.digest : NULL);
    json_set_int(value, "added", (int64_t) candidate->summary.added);
    json_set_int(value, "removed", (int64_t) candidate->summary.removed);
    json_set_text(value, "commit", *candidate->commit.hex ? candidate->commit.hex : NULL);
    json_object_set_new(value, "rank", candidate->rank ? json_integer((json_int_t) candidate->rank) : json_null());
    json_set_int(value, "agreement", (int64_t) candidate->agreement);
    json_object_set_new(value, "sources", json_from_strings(&candidate->sources));
    if (candidate->chain.count > 0)
        json_object_set_new(value, "chain", json_from_strings(&candidate->chain));
    json_object_set_new(value, "details", json_deep_copy(candidate->details) ?: json_object());
    json_set_int(value, "round", candidate->round);
    json_set_int(value, "started_msec", (int64_t) (candidate->started_usec / USEC_PER_MSEC));
    json_set_int(value, "duration_msec", (int64_t) (candidate->duration_usec / USEC_PER_MSEC));
    json_object_set_new(value, "usage", usage_to_json(&candidate->usage));
    json_object_set(value, "makers", candidate->makers);

    int r = diff_add(candidate, value, err);
    if (r >= 0)
        *ret_value = MOVE(value);
    return r;
}

Candidate candidate_read(const json_t *value) {
    const json_t *details = json_object_get(value, "details");
    FlagSet reasons = {0};

    flag_set_merge(&reasons, json_object_get(value, "flag_reasons"));
    Candidate candidate = {
        .name = xstrdup(json_get_label(value, "fixer")),
        .round = json_get_int(value, "round"),
        .details = json_is_object(details) ? json_deep_copy(details) : json_object(),
        .flags = flags_from_json(json_object_get(value, "flags")),
        .flag_reasons = reasons.reasons,
        .rank = (size_t) json_get_int(value, "rank"),
        .started_usec = (uint64_t) json_get_int(value, "started_msec") * USEC_PER_MSEC,
        .duration_usec = (uint64_t) json_get_int(value, "duration_msec") * USEC_PER_MSEC,
        .json = value,
    };
    verification_set(&candidate.verification, verdict_from_name(json_get_text(value, "verdict")), "%s",
                     json_get_label(value, "reason"));
    json_to_strings(json_object_get(value, "dropped"), &candidate.dropped);
    return candidate;
}

void candidate_release(Candidate *candidate) {
    free(candidate->name);
    json_release(&candidate->makers);
    json_release(&candidate->flag_reasons);
    strings_release(&candidate->sources);
    strings_release(&candidate->chain);
    json_release(&candidate->details);
    patch_release(&candidate->patch);
    strings_release(&candidate->dropped);
    *candidate = (Candidate){0};
}

void candidates_release(Candidates *candidates) {
    for (size_t i = 0; i < candidates->count; i++)
        candidate_release(&candidates->items[i]);
    free(candidates->items);
    *candidates = (Candidates){0};
}
