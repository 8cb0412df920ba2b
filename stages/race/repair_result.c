#include "stages/race/repair_result.h"

#include "base/fields.h"
#include "base/text.h"
#include "stages/guard/flags/flags.h"
#include "stages/prepare/left_out.h"
#include "words/phrases.h"

static const char *const outcome_names[] = {
    [REPAIR_INFRA] = "infra",     [REPAIR_GREEN] = "green",     [REPAIR_FLAKY] = "flaky",
    [REPAIR_GROUPED] = "grouped", [REPAIR_UNFIXED] = "unfixed", [REPAIR_NEEDS_REVIEW] = "needs-review",
    [REPAIR_PARTIAL] = "partial", [REPAIR_FIXED] = "fixed",     NULL,
};

#define KEY(member) FIELD(RepairResult, member)

/* clang-format off */
static const Field result_fields[] = {
    KEY(drift), KEY(warm), KEY(known_failures), KEY(baseline), KEY(jobs), KEY(job_choice),
    KEY(log), KEY(excerpt), KEY(fingerprint), KEY(check), KEY(failed_tests), KEY(left_out), KEY(versions),
    FIELD_ENUM(RepairResult, outcome, outcome_names), FIELD_LABEL(RepairResult, reason),
    KEY(drifted), KEY(culprit), KEY(usage), KEY(time), KEY(filled_caches), KEY(group), KEY(group_sha),
    FIELD_ENUM(RepairResult, origin, origin_names), KEY(environment), KEY(measure),
    {0},
};
/* clang-format on */

const char *repair_outcome_name(RepairOutcome outcome) {
    return outcome_names[outcome];
}

void repair_result_release(RepairResult *result) {
    candidates_release(&result->candidates);
    json_release(&result->kept);
}

const json_t *repair_result_keep(RepairResult *result, json_t *value) {
    if (!result->kept)
        result->kept = json_array();
    json_array_append_new(result->kept, value);
    return value;
}

const char *repair_result_keep_text(RepairResult *result, const char *text) {
    return json_string_value(repair_result_keep(result, json_text(text)));
}

void repair_result_set(RepairResult *result, RepairOutcome outcome, const char *format, ...) {
    SCOPED(memory_release) char *reason = FORMAT_ARGUMENTS(format);
    result->outcome = outcome;
    result->reason = repair_result_keep_text(result, reason);
}

void repair_result_end(RepairResult *result, RepairOutcome outcome, const char *reason) {
    repair_result_set(result, outcome, "%s", reason);
    candidates_release(&result->candidates);
}

static bool passed(const Candidate *candidate) {
    return candidate->verification.verdict == VERDICT_PASSED;
}

/* A patch that only undoes the cause tells less than one that mends some of the checks. */
static int standing_of(const Candidate *candidate) {
    if (candidate_left(candidate))
        return candidate->flags ? 4 : 2;
    return candidate->flags & FLAG_REVERT ? 3 : candidate->flags != 0;
}

RepairOutcome repair_outcome_of(const Candidate *winner) {
    return winner->flags ? REPAIR_NEEDS_REVIEW : candidate_left(winner) ? REPAIR_PARTIAL : REPAIR_FIXED;
}

/* By standing, then with less left red, a whole patch before a part of one, more agreement, fewer changed lines, and
 * the order of the fixers. */
static bool is_better(const Candidate *a, const Candidate *b) {
    size_t a_lines = a->summary.added + a->summary.removed, b_lines = b->summary.added + b->summary.removed;

    if (standing_of(a) != standing_of(b))
        return standing_of(a) < standing_of(b);
    if (json_array_size(candidate_left(a)) != json_array_size(candidate_left(b)))
        return json_array_size(candidate_left(a)) < json_array_size(candidate_left(b));
    if (a->partial != b->partial)
        return b->partial;
    if (a->agreement != b->agreement)
        return a->agreement > b->agreement;
    return a_lines != b_lines ? a_lines < b_lines : a < b;
}

static void candidates_rank(Candidate *candidates, size_t count) {
    for (Candidate *one = candidates; one < candidates + count; one++) {
        one->agreement = 0;
        for (const Candidate *other = candidates; other < candidates + count; other++)
            one->agreement += other != one && !other->partial && passed(one) && passed(other) &&
                              text_equal(one->tree.hex, other->tree.hex);
    }
    for (Candidate *one = candidates; one < candidates + count; one++) {
        one->rank = passed(one);
        for (const Candidate *other = candidates; other < candidates + count; other++)
            one->rank += passed(one) && passed(other) && is_better(other, one);
    }
}

Candidate *repair_result_winner(const RepairResult *result) {
    FOR_EACH_CANDIDATE (candidate, &result->candidates)
        if (candidate->rank == 1)
            return candidate;
    return NULL;
}

/* Whether the failure can be fixed is not known if a patch got no verdict, a fixer no sandbox, or no fixer worked. */
static const Candidate *untried_find(const Candidates *candidates) {
    size_t errors = 0;

    FOR_EACH_CANDIDATE (candidate, candidates) {
        if (candidate->verification.verdict != VERDICT_ERROR)
            continue;
        if (candidate->patch.count > 0 || candidate->lacked_room)
            return candidate;
        errors++;
    }
    return errors == candidates->count ? candidates->items : NULL;
}

void repair_result_conclude(RepairResult *result, const char *failure) {
    candidates_rank(result->candidates.items, result->candidates.count);

    const Candidate *winner = repair_result_winner(result), *untried = untried_find(&result->candidates);
    SCOPED(memory_release) char *lacks = left_out_text(result->left_out);
    /* A model that a budget or its breaker held back is named first: a person can remedy that, and reasons get cut. */
    const char *withheld = NULL;
    FOR_EACH_CANDIDATE (candidate, &result->candidates)
        withheld = withheld ?: json_get_text(candidate->details, "withheld");

    if (winner)
        repair_result_set(result, repair_outcome_of(winner), "%s%s",
                          winner->flags & FLAG_REVERT ? WORDS_DIAGNOSIS ": " : "",
                          repair_outcome_of(winner) != REPAIR_FIXED ? winner->verification.reason : "");
    else if (untried)
        repair_result_set(result, REPAIR_INFRA, "%s", untried->verification.reason);
    else
        repair_result_set(result, REPAIR_UNFIXED, "%s%s%s%s", withheld ?: "", withheld ? "; " : "", failure, lacks);
}

int repair_result_write(const RepairResult *result, json_t *out, Error *err) {
    SCOPED(json_release) json_t *members = fields_write(result_fields, result), *candidates = json_array();
    const Candidate *winner = repair_result_winner(result);
    const char *key;
    json_t *value;

    if (!result->checked) {
        json_object_del(members, "drift");
        json_object_del(members, "warm");
    }
    if (!result->filled_caches)
        json_object_del(members, "filled_caches");
    if (result->outcome != REPAIR_GROUPED)
        json_object_del(members, "group");
    if (result->origin == ORIGIN_UNTRUSTED)
        json_object_del(members, "origin");
    json_object_foreach (members, key, value)
        if (!json_is_null(value))
            json_object_set(out, key, value);

    json_set_text(out, "winner", winner ? winner->name : NULL);
    json_object_set(out, "candidates", candidates);
    FOR_EACH_CANDIDATE (candidate, &result->candidates) {
        int r = candidate_to_json(candidate, &value, err);
        if (r < 0)
            return r;
        json_array_append_new(candidates, value);
    }
    return 0;
}

RepairResult repair_result_read(const json_t *value) {
    RepairResult result = {.checked = json_is_boolean(json_object_get(value, "drift"))};

    fields_read(result_fields, value, &result);
    FOR_EACH_ITEM (item, json_object_get(value, "candidates"))
        *ARRAY_PUSH(result.candidates.items, result.candidates.count) = candidate_read(item);
    return result;
}
