/* What is not a literal here, or a number, goes through forge/markdown.h. */
#include "job/post_comment.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "base/quantity.h"
#include "base/text.h"
#include "forge/markdown.h"

#define SHORT_ID 12
#define NAME_LIMIT 120
#define REASON_LIMIT 500
#define LIST_SHOWN 10
#define PUSHES_SHOWN 4
#define EXCERPT_ROOM (5 * KIB)
#define DIFF_NOTES_ROOM 512

static bool is(const json_t *object, const char *key, const char *value) {
    return text_equal(json_get_text(object, key), value);
}

static void name_put(Buffer *out, const char *before, const char *name, const char *after) {
    buffer_puts(out, before);
    markdown_span(out, name, NAME_LIMIT);
    buffer_puts(out, after);
}

/* A commit or a digest. Forges link a bare commit id, which is of use. */
static void hex_put(Buffer *out, const char *before, const char *hex, const char *after) {
    size_t size = strspn(hex, "0123456789abcdef");
    buffer_printf(out, "%s%.*s%s", before, (int) (size < SHORT_ID ? size : SHORT_ID), hex, after);
}

static void reason_put(Buffer *out, const char *before, const char *reason, const char *after) {
    if (!*reason)
        return;
    buffer_puts(out, before);
    markdown_span(out, reason, REASON_LIMIT);
    buffer_puts(out, after);
}

static void list_put(Buffer *out, const char *before, const json_t *names, const char *after) {
    size_t count = json_array_size(names);

    for (size_t i = 0; i < count && i < LIST_SHOWN; i++)
        name_put(out, i == 0 ? before : ", ", json_string_value(json_array_get(names, i)) ?: "", "");
    if (count > LIST_SHOWN)
        buffer_printf(out, " and %zu more", count - LIST_SHOWN);
    buffer_puts(out, count > 0 ? after : "");
}

static void block_put(Buffer *out, const char *language, const char *text) {
    if (*text)
        (void) markdown_block(out, language, text, strlen(text), EXCERPT_ROOM);
}

char *comment_marker(const char *project) {
    /* A name may hold "--", which an HTML comment may not. */
    SCOPED(memory_release) char *hex = text_hex(project, strlen(project));
    return xformat("<!-- darn:%s -->", hex);
}

static const json_t *last_fix_pushed(const json_t *facts) {
    const json_t *last = NULL;

    FOR_EACH_ITEM (push, json_object_get(facts, "pushes"))
        if (is(push, "kind", "fix") && !json_get_bool(push, "undone"))
            last = push;
    return last;
}

/* NULL unless the fix is on a branch, and that is the news. */
static const char *pushed_headline(const json_t *facts) {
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
                 text_after(ref, "refs/heads/") ?: ref, "");
        buffer_printf(out, ", as incident %" PRId64, json_get_int(group, "id"));
        name_put(out, ", which is now ", json_get_label(group, "state"), ".\n\n");
        buffer_puts(out, "**Next:** once the base branch is green, update this branch from it.\n\n");
    } else if (is(facts, "state", "needs-human") && pushed_headline(facts)) {
        buffer_puts(out, "**Next:** see why CI fails. darn's commit stays, since it made nothing worse.\n\n");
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

static void summary_put(Buffer *out, const json_t *facts) {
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
    next_put(out, facts);
}

/* Whoever sets a status chooses its address, so only the forge's own pages are linked. */
static void link_put(Buffer *out, const char *site, const char *url) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    const char *path = *site ? text_after(url, site) : NULL;

    if (path && *path == '/' && !path[strspn(path, plain)])
        buffer_printf(out, " ([log](%s))", url);
}

static void jobs_put(Buffer *out, const json_t *facts) {
    const json_t *jobs = json_object_get(facts, "jobs");

    for (size_t i = 0; i < json_array_size(jobs) && i < LIST_SHOWN; i++) {
        const json_t *job = json_array_get(jobs, i);
        name_put(out, "- CI job ", json_get_label(job, "name"),
                 is(job, "conclusion", "cancelled") ? " was cancelled" : " failed");
        if (!text_empty(json_get_text(job, "step")))
            name_put(out, " at ", json_get_label(job, "step"), "");
        if (json_get_text(job, "check") && !is(job, "check", json_get_label(job, "name")))
            name_put(out, ", and stands for the check ", json_get_label(job, "check"), "");
        link_put(out, json_get_label(facts, "site"), json_get_label(job, "url"));
        reason_put(out, "; left alone: ", json_get_label(job, "skip"), "");
        buffer_puts(out, "\n");
    }
    if (json_array_size(jobs) > LIST_SHOWN)
        buffer_printf(out, "- %zu more jobs failed\n", json_array_size(jobs) - LIST_SHOWN);
}

static void drift_put(Buffer *out, const json_t *failure) {
    const json_t *drifted = json_object_get(failure, "drifted");

    if (json_get_bool(failure, "drift") && json_array_size(drifted) == 0)
        buffer_puts(out, "- A dependency has probably changed\n");
    for (size_t i = 0; i < json_array_size(drifted) && i < LIST_SHOWN; i++) {
        const json_t *change = json_array_get(drifted, i);
        name_put(out, "- The dependency ", json_get_label(change, "name"), "");
        name_put(out, " moved from ", json_get_text(change, "from") ?: "none", "");
        name_put(out, " to ", json_get_text(change, "to") ?: "none", "\n");
    }
}

/* Whether `ci_job` leads from the failed jobs to checks, but not to this one. */
static bool is_other_check(const json_t *facts, const char *check) {
    bool mapped = false;

    FOR_EACH_ITEM (job, json_object_get(facts, "jobs")) {
        if (is(job, "check", check))
            return false;
        mapped |= json_get_text(job, "check") != NULL;
    }
    return mapped;
}

/* CI's log stands in only where darn has no output of its own to show. */
static void excerpt_put(Buffer *out, const json_t *facts) {
    block_put(out, "text", json_get_label(json_object_get(facts, "failure"), "excerpt"));
    if (!is(facts, "state", "not-reproduced") && !is(facts, "state", "infra"))
        return;
    FOR_EACH_ITEM (job, json_is_object(json_object_get(facts, "failure")) ? NULL : json_object_get(facts, "jobs"))
        if (!json_get_text(job, "skip") && !text_empty(json_get_text(job, "excerpt"))) {
            name_put(out, "From CI's log of ", json_get_label(job, "name"), ":\n\n");
            block_put(out, "text", json_get_label(job, "excerpt"));
            return;
        }
}

static void cause_put(Buffer *out, const json_t *facts) {
    const json_t *failure = json_object_get(facts, "failure"), *culprit = json_object_get(failure, "culprit");
    SCOPED(buffer_release) Buffer items = {0};

    jobs_put(&items, facts);
    const char *check = json_get_label(failure, "failed_check");
    if (*check)
        name_put(&items, "- The check ", check,
                 is_other_check(facts, check) ? " failed in darn's sandbox. **No failed job stands for it,** so CI may "
                                                "have failed for another cause\n"
                                              : " failed in darn's sandbox\n");
    list_put(&items, "- Failing tests: ", json_object_get(failure, "failed_tests"), "\n");
    list_put(&items, "- Failing before this change, and left alone: ", json_object_get(failure, "known_failures"),
             "\n");
    if (json_get_text(culprit, "commit")) {
        hex_put(&items, "- It began with ", json_get_label(culprit, "commit"), "");
        name_put(&items, " ", json_get_label(culprit, "subject"), "");
        list_put(&items, ", in ", json_object_get(culprit, "files"), "");
        buffer_puts(&items, "\n");
    }
    drift_put(&items, failure);
    buffer_puts(&items, items.size > 0 ? "\n" : "");
    excerpt_put(&items, facts);
    if (items.size > 0)
        buffer_printf(out, "#### Cause\n\n%s", items.data);
}

static void staleness_put(Buffer *out, const json_t *staleness) {
    int64_t behind = json_get_int(staleness, "commits_behind");

    if (!json_is_integer(json_object_get(staleness, "commits_behind")))
        return;
    if (behind == 0)
        buffer_puts(out, "- At the last look, the branch had not moved");
    else
        buffer_printf(out, "- At the last look, the branch had moved by %" PRId64 " commit%s", behind,
                      behind == 1 ? "" : "s");
    list_put(out, ", which also changed ", json_object_get(staleness, "overlap"), "");
    buffer_puts(out,
                json_get_bool(staleness, "stale") ? ". The fix is stale, and lands only if it passes again\n" : "\n");
}

static void evidence_put(Buffer *out, const json_t *facts) {
    const json_t *fix = json_object_get(facts, "fix");

    if (!is(fix, "verdict", "passed"))
        return;
    hex_put(out, "#### Evidence\n\n- The patch alone was applied to ", json_get_label(fix, "base"), "");
    if (json_get_text(facts, "merged"))
        hex_put(out, ", merged with ", json_get_label(facts, "merged"), " as in CI,");
    buffer_puts(out, " in a fresh sandbox, and passed");
    list_put(out, " ", json_object_get(facts, "checks"), "");
    buffer_puts(out, "\n");
    staleness_put(out, json_object_get(facts, "staleness"));
    buffer_puts(out, "\n");
}

static void candidates_put(Buffer *out, const json_t *facts) {
    const json_t *candidates = json_object_get(facts, "candidates");
    size_t count = json_array_size(candidates);

    if (count == 0)
        return;
    buffer_printf(out, "<details><summary>%zu candidate%s</summary>\n\n", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < count && i < 2 * (size_t) LIST_SHOWN; i++) {
        const json_t *candidate = json_array_get(candidates, i);
        int64_t added = json_get_int(candidate, "added"), removed = json_get_int(candidate, "removed");
        name_put(out, "- Fixer ", json_get_label(candidate, "fixer"), "");
        name_put(out, ": ", json_get_label(candidate, "verdict"), "");
        if (added > 0 || removed > 0)
            buffer_printf(out, ", +%" PRId64 " -%" PRId64, added, removed);
        list_put(out, ", flagged ", json_object_get(candidate, "flags"), "");
        reason_put(out, ", ", json_get_label(candidate, "reason"), "");
        buffer_puts(out, "\n");
    }
    buffer_puts(out, "\n</details>\n\n");
}

/* Markdown has no way to carry a CR, or bytes that are not UTF-8. */
static bool encoded_put(Buffer *out, const Buffer *patch, size_t room) {
    size_t size = (patch->size + 2) / 3 * 4;

    if (size + DIFF_NOTES_ROOM > room)
        return false;
    SCOPED(memory_release) unsigned char *text = xalloc(size + 1);
    (void) EVP_EncodeBlock(text, (const unsigned char *) patch->data, (int) patch->size);
    buffer_puts(out, "<details><summary>Some bytes cannot be shown as they are. The exact patch</summary>\n\n"
                     "Save this as `fix.b64`, and run `base64 -d fix.b64 | git apply`.\n\n");
    (void) markdown_block(out, "text", (const char *) text, size, room);
    buffer_puts(out, "</details>\n\n");
    return true;
}

static bool fix_put(Buffer *out, const json_t *facts, size_t room) {
    const json_t *fix = json_object_get(facts, "fix");
    SCOPED(buffer_release) Buffer patch = {0};
    size_t end = out->size + room - DIFF_NOTES_ROOM;
    bool masked = json_get_bool(fix, "masked"), verified = is(fix, "verdict", "passed");

    json_bytes_read(json_object_get(fix, "patch"), &patch);
    if (patch.size == 0)
        return false;
    name_put(out, verified ? "#### Patch\n\nBy " : "#### Suggestion, not verified\n\nBy ", json_get_label(fix, "fixer"),
             "");
    buffer_printf(out, ", +%" PRId64 " -%" PRId64 ".", json_get_int(fix, "added"), json_get_int(fix, "removed"));
    if (!verified)
        reason_put(out, " darn will not apply it: ", json_get_label(fix, "reason"), "");
    buffer_puts(out, pushed_headline(facts) ? "\n\n" : " To apply it by hand, use `git apply`.\n\n");

    bool exact = out->size < end && markdown_block(out, "diff", patch.data, patch.size, end - out->size) && !masked;
    if (!exact && (masked || out->size >= end || !encoded_put(out, &patch, end - out->size)))
        buffer_printf(out,
                      "**This is not the whole patch:** %s. Where darn runs, `darn diff %" PRId64 "` prints it.\n\n",
                      masked ? "what looks like a secret is hidden" : "it is too long", json_get_int(facts, "id"));
    return exact;
}

/* A part is left out whole if it does not fit, so that no fence or span stays open. */
static void part_add(Buffer *out, void (*put)(Buffer *out, const json_t *facts), const json_t *facts, size_t limit) {
    SCOPED(buffer_release) Buffer part = {0};

    put(&part, facts);
    if (out->size + part.size <= limit)
        buffer_puts(out, buffer_text(&part));
}

char *comment_render(const json_t *facts, size_t limit, bool *ret_exact) {
    SCOPED(memory_release) char *marker = comment_marker(json_get_label(facts, "project"));
    SCOPED(buffer_release) Buffer tail = {0};
    int64_t id = json_get_int(facts, "id");
    Buffer out = {0};

    buffer_printf(&out, "%s\n", marker);
    part_add(&out, summary_put, facts, limit / 2);
    part_add(&out, cause_put, facts, limit / 2);
    part_add(&tail, evidence_put, facts, limit / 5);
    part_add(&tail, candidates_put, facts, limit / 5);
    if (id) {
        buffer_printf(&tail, "Incident %" PRId64, id);
        hex_put(&tail, " at ", json_get_label(facts, "sha"), ". This comment is edited in place. ");
        buffer_printf(&tail, "Where darn runs, `darn show %" PRId64 "` has the rest.\n", id);
    }
    *ret_exact = fix_put(&out, facts, limit - out.size - tail.size);
    buffer_puts(&out, buffer_text(&tail));
    while (out.data[out.size - 1] == '\n')
        out.data[--out.size] = '\0';
    return buffer_take(&out);
}
