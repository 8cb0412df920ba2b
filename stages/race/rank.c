#include "stages/race/rank.h"

#include "base/text.h"

static bool passed(const Candidate *candidate) {
    return candidate->verification.verdict == VERDICT_PASSED;
}

static bool is_better(const Candidate *a, const Candidate *b) {
    size_t a_lines = a->summary.added + a->summary.removed, b_lines = b->summary.added + b->summary.removed;

    if (!a->flags != !b->flags)
        return !a->flags;
    if (a->partial != b->partial)
        return b->partial;
    if (a->agreement != b->agreement)
        return a->agreement > b->agreement;
    return a_lines != b_lines ? a_lines < b_lines : a < b;
}

const Candidate *rank_candidates(Candidate *candidates, size_t count) {
    const Candidate *best = NULL;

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
        if (one->rank == 1)
            best = one;
    }
    return best;
}
