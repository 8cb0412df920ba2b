#include "stages/culprit.h"

struct Inquiry {
    json_t *culprit;
    Patch reversal;
};

Inquiry *inquiry_new(const Workspace *workspace, const Failure *failure, const json_t *memory, Trials *trials) {
    Inquiry *inquiry = xalloc(sizeof *inquiry);

    (void) workspace, (void) failure, (void) memory, (void) trials;
    inquiry->culprit = json_pack("{s:s}", "reason", "the search is not built yet");
    return inquiry;
}

void inquiry_free(Inquiry *inquiry) {
    json_decref(inquiry->culprit);
    free(inquiry);
}

const json_t *inquiry_culprit(Inquiry *inquiry) {
    return inquiry->culprit;
}

const json_t *inquiry_peek(Inquiry *inquiry) {
    return inquiry->culprit;
}

const Patch *inquiry_reversal(Inquiry *inquiry) {
    return &inquiry->reversal;
}
