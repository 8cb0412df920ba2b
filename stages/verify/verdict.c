#include "stages/verify/verdict.h"

#include <stdio.h>

#include "base/fields.h"
#include "base/text.h"

static const char *const verdict_names[] = {
    [VERDICT_PASSED] = "passed",
    [VERDICT_FAILED] = "failed",
    [VERDICT_REFUSED] = "refused",
    [VERDICT_EMPTY] = "empty",
    [VERDICT_TIMEOUT] = "timeout",
    [VERDICT_OOM] = "oom",
    [VERDICT_DISK_FULL] = "disk-full",
    [VERDICT_ERROR] = "error",
    [VERDICT_CANCELLED] = "cancelled",
    [VERDICT_PIDS] = "too-many-processes",
    [VERDICT_OUTPUT] = "too-much-output",
    [VERDICT_EXPIRED] = "expired",
    NULL,
};

const char *verdict_name(Verdict verdict) {
    return verdict_names[verdict];
}

Verdict verdict_from_name(const char *name) {
    int found = enum_from_name(verdict_names, name);
    return found < 0 ? VERDICT_ERROR : (Verdict) found;
}

Verdict verdict_of_end(SandboxEnd end) {
    static const Verdict verdicts[] = {
        [SANDBOX_EXITED] = VERDICT_FAILED,       [SANDBOX_TIMEOUT] = VERDICT_TIMEOUT, [SANDBOX_OOM] = VERDICT_OOM,
        [SANDBOX_DISK_FULL] = VERDICT_DISK_FULL, [SANDBOX_PIDS] = VERDICT_PIDS,       [SANDBOX_OUTPUT] = VERDICT_OUTPUT,
        [SANDBOX_EXPIRED] = VERDICT_EXPIRED,     [SANDBOX_SERVICE] = VERDICT_FAILED,
    };
    return verdicts[end];
}

void verification_set(Verification *verification, Verdict verdict, const char *format, ...) {
    verification->verdict = verdict;
    FORMAT_ARGUMENTS_INTO(verification->reason, format);
}

void evidence_release(Evidence *evidence) {
    buffer_release(&evidence->log);
    strings_release(&evidence->written);
    results_release(&evidence->tests);
    strings_release(&evidence->known);
    free(MOVE(evidence->until_committed));
}

FailureDigest evidence_digest(const Evidence *evidence, const Verification *verification) {
    bool says_why = evidence->result.end == SANDBOX_EXITED && evidence->result.status != 0;
    SCOPED(memory_release)
    char *origin = xformat("%s %d %s", evidence->check, evidence->result.status, says_why ? "" : verification->reason);
    FailureDigest digest = failure_digest(&(FailureOutput){buffer_text(&evidence->log) + evidence->step.start,
                                                           evidence->log.size - evidence->step.start, &evidence->tests,
                                                           &evidence->known, origin});

    if (!says_why || !*digest.excerpt) {
        SCOPED(memory_release) char *lines = digest.excerpt;
        digest.excerpt = xformat("%s\n%s", verification->reason, lines);
    }
    digest.steady &= says_why;
    return digest;
}

FailureDigest evidence_summary(const Evidence *evidence, const Verification *verification) {
    FailureDigest digest = evidence_digest(evidence, verification);

    free(digest.excerpt);
    digest.excerpt = NULL;
    return digest;
}

bool evidence_has_fingerprint(const Evidence *evidence, const Verification *verification, const char *fingerprint) {
    return text_equal(evidence_summary(evidence, verification).fingerprint, fingerprint);
}
