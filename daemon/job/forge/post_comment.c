/* What is not a literal here, or a number, goes through forge/markdown.h. */
#include "job/forge/post_comment.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "base/quantity.h"
#include "job/forge/post_summary.h"
#include "job/forge/post_words.h"

#define EXCERPT_ROOM (5 * KIB)
#define DIFF_NOTES_ROOM 512

char *comment_marker(const char *project) {
    /* A name may hold "--", which an HTML comment may not. */
    SCOPED(memory_release) char *hex = text_hex(project, strlen(project));
    return xformat("<!-- darn:%s -->", hex);
}

static void block_put(Buffer *out, const char *language, const char *text) {
    if (*text)
        (void) markdown_block(out, language, text, strlen(text), EXCERPT_ROOM);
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
