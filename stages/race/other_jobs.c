#include "stages/race/other_jobs.h"

#include "base/text.h"
#include "stages/guard/flags/flags.h"

static void candidate_judge(Candidate *candidate, const JobProof *proof) {
    SCOPED(flag_set_release) FlagSet raised = {0};

    if (proof->verification.verdict != VERDICT_PASSED) {
        candidate->verification = proof->verification;
    } else if (*proof->caveat) {
        flag_set_merge(&raised, candidate->flag_reasons);
        flag_set_add(&raised, FLAG_GUESS, NULL, "%s", proof->caveat);
        if (!candidate->flags)
            verification_set(&candidate->verification, VERDICT_PASSED, "%s", proof->caveat);
        candidate->flags |= FLAG_GUESS;
        json_decref(candidate->flag_reasons);
        candidate->flag_reasons = MOVE(raised.reasons);
    }
}

int repair_result_prove(RepairResult *result, JobSet *jobs, const char *failure, Error *err) {
    SCOPED(strings_release) Strings proved = {0};

    for (;;) {
        repair_result_conclude(result, failure);
        const Candidate *winner = repair_result_winner(result);
        if (!jobs || !winner || strings_contain(&proved, winner->tree.hex))
            break;
        SCOPED(memory_release) char *part = xformat("verify %s", winner->name);
        JobProof proof;
        int r = job_set_prove(jobs, &winner->commit, part, &proof, err);
        if (r < 0)
            return r;
        strings_add(&proved, winner->tree.hex);
        FOR_EACH_CANDIDATE (candidate, &result->candidates)
            if (candidate->rank > 0 && text_equal(candidate->tree.hex, proved.items[proved.count - 1]))
                candidate_judge(candidate, &proof);
    }
    return 0;
}
