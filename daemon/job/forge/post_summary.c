#include "job/forge/post_summary.h"

#include <inttypes.h>

#include "base/ref.h"
#include "job/forge/post_words.h"

#define PUSHES_SHOWN 4

static const json_t *last_fix_pushed(const json_t *facts) {
    const json_t *last = NULL;

    FOR_EACH_ITEM (push, json_object_get(facts, "pushes"))
        if (is(push, "kind", "fix") && !json_get_bool(push, "undone"))
            last = push;
    return last;
}

const char *pushed_headline(const json_t *facts) {
    const json_t *push = last_fix_pushed(facts);

    if (!push || json_get_bool(push, "earlier"))
        return NULL;
    if (is(facts, "state", "promoting") && is(push, "ci", "pending"))
        return "The fix is pushed, and CI is awaited";
    if (is(facts, "state", "needs-human") && is(push, "ci", "failing"))
        return "The fix is pushed, but CI still fails";
    if (!is(facts, "state", "promoted"))
        return NULL;
    return is(push, "ci", "green") ? "The fix is pushed, and CI passed" : "The fix is pushed, but is unconfirmed";
}

const char *comment_headline(const json_t *facts) {
    static const char *const by_state[][2] = {
        {"queued", "Waiting to look at this failure"},
        {"repairing", "Looking for a fix"},
        {"promoting", "A verified fix is on its way"},
        {"waiting", "A verified fix is waiting"},
        {"verified", "A verified fix is ready to apply"},
        {"promoted", "The fix is in place"},
        {"unfixed", "No fix was found"},
        {"flaky", "The failure comes and goes"},
        {"not-reproduced", "The failure did not reproduce"},
        {"infra", "This failure could not be worked on"},
        {"superseded", "This repair is no longer needed"},
        {"rejected", "The fix was rejected"},
        {"rolled-back", "The fix was undone"},
        {"needs-human", "A person needs to look at this"},
    };

    if (json_get_bool(facts, "undoing"))
        return "The fix is being withdrawn";
    if (json_get_text(facts, "approval"))
        return "A verified fix is waiting for approval";
    if (json_is_object(json_object_get(facts, "group")))
        return "The base branch fails in the same way";
    if (pushed_headline(facts))
        return pushed_headline(facts);
    for (size_t i = 0; i < COUNT_OF(by_state); i++)
        if (is(facts, "state", by_state[i][0]))
            return by_state[i][1];
    return "Nothing to repair";
}

static void approval_put(Buffer *out, const json_t *facts) {
    const char *digest = json_get_label(json_object_get(facts, "fix"), "digest");

    if (is(facts, "approval", "terminal")) {
        name_put(out, "**Next:** the stage ", json_get_label(facts, "stage"), " cannot be approved by a comment. ");
        buffer_printf(out, "Where darn runs: `darn approve %" PRId64, json_get_int(facts, "id"));
        hex_put(out, " --patch ", digest, "`.\n\n");
        return;
    }
    hex_put(out, "**Next:** with write access, comment `/darn approve ", digest, "` to ");
    if (is(facts, "action", "push"))
        buffer_puts(out, "push it to this branch");
    else if (is(facts, "action", "pr"))
        buffer_puts(out, "open a pull request with it");
    else
        name_put(out, "let it enter ", json_get_label(facts, "stage"), "");
    buffer_puts(out, ", or `/darn reject REASON` to turn it down.\n\n");
}

static bool has_revert(const json_t *facts) {
    FOR_EACH_ITEM (push, json_object_get(facts, "pushes"))
        if (is(push, "kind", "revert") && !json_get_bool(push, "earlier"))
            return true;
    return false;
}

static void next_put(Buffer *out, const json_t *facts) {
    static const char *const by_state[][2] = {
        {"waiting", "darn tries again by itself. To go ahead without it, apply the patch below."},
        {"verified", "save the patch below as `fix.patch`, and run `git apply fix.patch` on this branch."},
        {"unfixed", "fix it by hand, or comment `/darn retry` to race the fixers again."},
        {"flaky", "run CI again, or comment `/darn retry`."},
        {"not-reproduced", "run CI again, or comment `/darn retry`."},
        {"infra", "remove the cause, then run CI again or comment `/darn retry`."},
        {"rejected", "comment `/darn retry` to look for another fix."},
        {"rolled-back", "fix it by hand, or comment `/darn retry` to look for another fix."},
        {"needs-human", "see the reason above. Afterwards, `/darn retry` starts again."},
    };
    const json_t *group = json_object_get(facts, "group");

    if (json_get_text(facts, "approval")) {
        approval_put(out, facts);
    } else if (json_is_object(group)) {
        const char *ref = json_get_label(group, "ref");
        name_put(out, "This change is not the cause. The failure is repaired once, on ",
                 text_after(ref, REF_BRANCH_PREFIX) ?: ref, "");
        buffer_printf(out, ", as incident %" PRId64, json_get_int(group, "id"));
        name_put(out, ", which is now ", json_get_label(group, "state"), ".\n\n");
        buffer_puts(out, "**Next:** once the base branch is green, update this branch from it.\n\n");
    } else if (is(facts, "state", "needs-human") && pushed_headline(facts)) {
        buffer_puts(out, "**Next:** see why CI fails. darn's commit stays, since it made nothing worse.\n\n");
    } else if (is(facts, "state", "rolled-back") && has_revert(facts)) {
        /* `retry` is for the failing commit, which is no longer the head. */
        buffer_puts(out, "**Next:** fix it by hand or, once CI has failed again, comment `/darn fix`.\n\n");
    } else {
        for (size_t i = 0; i < COUNT_OF(by_state); i++)
            if (is(facts, "state", by_state[i][0]))
                buffer_printf(out, "**Next:** %s\n\n", by_state[i][1]);
    }
}

static void push_put(Buffer *out, const json_t *push) {
    static const char *const by_ci[][2] = {
        {"pending", "CI has not finished with it"}, {"green", "CI passed on it"},
        {"failing", "CI still fails on it"},        {"worse", "CI got worse with it"},
        {"unconfirmed", "No CI has confirmed it"},
    };
    int64_t pull = json_get_int(json_object_get(push, "pull"), "number");

    hex_put(out, is(push, "kind", "revert") ? "darn pushed the revert " : "darn pushed ", json_get_label(push, "sha"),
            "");
    name_put(out, " to ", json_get_label(push, "branch"), "");
    if (pull)
        buffer_printf(out, ", and opened %c%" PRId64,
                      strstr(json_get_label(json_object_get(push, "pull"), "url"), "/-/merge_requests/") ? '!' : '#',
                      pull);
    for (size_t i = 0; i < COUNT_OF(by_ci); i++)
        if (is(push, "ci", by_ci[i][0]))
            buffer_printf(out, ". %s", by_ci[i][1]);
    if (!is(push, "ci", "green") && !is(push, "ci", "pending"))
        reason_put(out, ": ", json_get_label(push, "detail"), "");
    buffer_puts(out, ".\n\n");
}

/* The last few. */
static void pushes_put(Buffer *out, const json_t *pushes) {
    size_t count = json_array_size(pushes);

    for (size_t i = count > PUSHES_SHOWN ? count - PUSHES_SHOWN : 0; i < count; i++)
        push_put(out, json_array_get(pushes, i));
}

void summary_put(Buffer *out, const json_t *facts) {
    const json_t *notice = json_object_get(facts, "notice"), *fix = json_object_get(facts, "fix");
    bool explains_itself = json_get_text(facts, "approval") || json_is_object(json_object_get(facts, "group")) ||
                           is(facts, "state", "promoted");

    buffer_printf(out, "### darn: %s\n\n", comment_headline(facts));
    if (json_is_object(notice)) {
        SCOPED(memory_release) char *command = xformat("/darn %s", json_get_label(notice, "command"));
        name_put(out, "**Not done:** ", command, "");
        name_put(out, " from ", json_get_label(notice, "login"), "");
        reason_put(out, ": ", json_get_label(notice, "text"), "");
        buffer_puts(out, "\n\n");
    }
    if (json_get_bool(facts, "outdated"))
        hex_put(out, "This is about ", json_get_label(facts, "sha"), ". The branch has moved on since.\n\n");
    if (!explains_itself)
        reason_put(out, "Reason: ", json_get_label(facts, "reason"), "\n\n");
    pushes_put(out, json_object_get(facts, "pushes"));
    list_put(out, "**Read the patch with care:** it is flagged ", json_object_get(fix, "flags"), ".\n\n");
    FOR_EACH_ITEM (why, json_object_get(fix, "flag_reasons"))
        if (why_index < REASONS_SHOWN)
            reason_put(out, "Because ", json_get_label(why, "reason"), "\n\n");
    next_put(out, facts);
}
