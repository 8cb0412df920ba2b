#include "job/fix_base.h"

#include "git/view.h"

void base_branch_recall(const Checkout *checkout, json_t *memory) {
    static const char *const refs[] = {"refs/remotes/origin/HEAD", "refs/remotes/origin/main",
                                       "refs/remotes/origin/master", "refs/heads/main", "refs/heads/master"};
    SCOPED(view_release) View view = {0};

    if (!checkout->managed || view_open(checkout->top, true, &view, &(Error){0}) < 0)
        return;
    for (size_t i = 0; i < COUNT_OF(refs); i++) {
        GitCall call = view_call(&view, WORDS("rev-parse", "--quiet", "--verify", refs[i]));
        SCOPED(memory_release) char *tip = NULL;

        call.asks = true;
        if (program_line(&call, &tip, &(Error){0}) >= 0 && tip) {
            json_set_text(memory, "base_ref", refs[i]);
            json_set_text(memory, "base_tip", tip);
            return;
        }
    }
}
