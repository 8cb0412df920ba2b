#include "stages/race/other_jobs.h"

#include "base/text.h"
#include "stages/guard/flags/flags.h"

static void candidate_judge(Candidate *candidate, const JobProof *proof) {
    SCOPED(flag_set_release) FlagSet raised = {0};

    candidate->met_jobs = true;
    if (proof->verification.verdict != VERDICT_PASSED) {
        candidate->verification = proof->verification;
        return;
    }
    FOR_EACH_ITEM (job, proof->left)
        if (!json_find(candidate_left(candidate), "key", json_get_label(job, "key")))
            candidate_leave(candidate, json_deep_copy(job));
    if (*proof->caveat) {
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
    for (;;) {
        repair_result_conclude(result, failure);
        const Candidate *winner = repair_result_winner(result);
        if (!jobs || !winner || winner->met_jobs)
            break;
        SCOPED(memory_release) char *part = xformat("verify %s", winner->name);
        SCOPED(job_proof_release) JobProof proof = {0};
        int r = job_set_prove(jobs, &winner->commit, part, &proof, err);
        if (r < 0)
            return r;
        ObjectId tree = winner->tree;
        job_set_note_left(jobs, candidate_left(winner));
        FOR_EACH_CANDIDATE (candidate, &result->candidates)
            if (candidate->rank > 0 && text_equal(candidate->tree.hex, tree.hex))
                candidate_judge(candidate, &proof);
    }
    return 0;
}
