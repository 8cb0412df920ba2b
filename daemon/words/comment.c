#include "words/comment.h"

#include "base/quantity.h"
#include "base/text.h"
#include "words/base64.h"
#include "words/phrases.h"
#include "words/render.h"

#define EXCERPT_ROOM (5 * KIB)
#define DIFF_NOTES_ROOM 512

enum { ITEMS_SHOWN = 10, CANDIDATES_SHOWN = 20, REASONS_SHOWN = 3, PUSHES_SHOWN = 4 };

typedef struct Facts {
    IncidentView incident;
    CandidateView fix;
    const char *approval, *action, *site;
    bool undoing, outdated, masked;
    const json_t *failure, *checks, *group, *notice, *patch;
} Facts;

static Facts facts_read(const json_t *document) {
    Facts facts = VIEW_READ(Facts, document, FIELD(Facts, approval), FIELD(Facts, action), FIELD_LABEL(Facts, site),
                            FIELD(Facts, undoing), FIELD(Facts, outdated), FIELD(Facts, failure), FIELD(Facts, checks),
                            FIELD(Facts, group), FIELD(Facts, notice), FIELD_AS(Facts, masked, "fix.masked"),
                            FIELD_AS(Facts, patch, "fix.patch"));
    facts.incident = incident_view_read(document);
    facts.fix = candidate_view_read(json_object_get(document, "fix"));
    return facts;
}

char *comment_marker(const char *project) {
    /* A name may hold "--", which an HTML comment may not. */
    SCOPED(memory_release) char *hex = text_hex(project, strlen(project));
    return xformat("<!-- darn:%s -->", hex);
}

/* NULL unless the fix is on a branch, and that is the news. */
static const char *pushed_headline(const IncidentView *incident) {
    PushView last = {0};

    FOR_EACH_ITEM (item, incident->pushes) {
        PushView push = push_view_read(item);
        if (text_equal(push.kind, "fix") && !push.undone)
            last = push;
    }
    if (!last.kind || last.earlier)
        return NULL;
    if (text_equal(incident->state, "promoting") && text_equal(last.ci, "pending"))
        return "The fix is pushed, and CI is awaited";
    if (text_equal(incident->state, "needs-human") && text_equal(last.ci, "failing"))
        return "The fix is pushed, but CI still fails";
    if (!text_equal(incident->state, "promoted"))
        return NULL;
    return text_equal(last.ci, "green") ? "The fix is pushed, and CI passed" : "The fix is pushed, but is unconfirmed";
}

static const char *headline_of(const Facts *facts) {
    if (facts->undoing)
        return "The fix is being withdrawn";
    bool is_offered = text_equal(facts->fix.verdict, "passed") &&
                      (facts->approval || TEXT_IS_ANY(facts->incident.state, "waiting", "verified", "unfixed"));
    if (is_offered && words_is_diagnosis(facts->fix.flags))
        return "No fix was found; these lines are the cause";
    if (is_offered && json_array_size(json_object_get(facts->fix.details, "left")) > 0)
        return facts->approval ? "A partial fix is waiting for approval" : "A partial fix is ready to apply";
    if (facts->approval)
        return "A verified fix is waiting for approval";
    if (facts->group)
        return "The base branch fails in the same way";
    return pushed_headline(&facts->incident) ?: words_for_state(facts->incident.state)->headline;
}

const char *comment_headline(const json_t *facts) {
    Facts read = facts_read(facts);
    return headline_of(&read);
}

static const char *approval_advice(Renderer *out, const Facts *facts) {
    const char *digest = render_id(out, facts->fix.digest), *stage = render_name(out, facts->incident.stage);

    if (text_equal(facts->approval, "terminal"))
        return render_piece(out,
                            "the stage %s cannot be approved by a comment. Where darn runs: `darn approve %" PRId64
                            " --patch %s`.",
                            stage, facts->incident.id, digest);
    const char *effect = text_equal(facts->action, "push") ? "push it to this branch"
                         : text_equal(facts->action, "pr") ? "open a pull request with it"
                                                           : render_piece(out, "let it enter %s", stage);
    return render_piece(
        out, "with write access, comment `/darn approve %s` to %s, or `/darn reject REASON` to turn it down.", digest,
        effect);
}

/* NULL if there is nothing for a person to do. */
static const char *advice_of(Renderer *out, const Facts *facts) {
    const IncidentView *incident = &facts->incident;

    if (facts->approval)
        return approval_advice(out, facts);
    if (facts->group)
        return "once the base branch is green, update this branch from it.";
    if (text_equal(incident->state, "needs-human") && pushed_headline(incident))
        return "see why CI fails. darn's commit stays, since it made nothing worse.";
    /* `retry` is for the failing commit, which after a revert is no longer the head. */
    FOR_EACH_ITEM (item, incident->pushes) {
        PushView push = push_view_read(item);
        if (text_equal(incident->state, "rolled-back") && text_equal(push.kind, "revert") && !push.earlier)
            return "fix it by hand or, once CI has failed again, comment `/darn fix`.";
    }
    return words_for_state(incident->state)->next;
}

static void push_put(Renderer *out, PushView push) {
    static const char *const by_ci[][2] = {
        {"pending", "CI has not finished with it"}, {"green", "CI passed on it"},
        {"failing", "CI still fails on it"},        {"worse", "CI got worse with it"},
        {"unconfirmed", "No CI has confirmed it"},
    };

    render_put(out, "darn pushed %s%s to %s", text_equal(push.kind, "revert") ? "the revert " : "",
               render_id(out, push.sha), render_name(out, push.branch));
    if (push.pull.number)
        render_put(out, ", and opened %c%" PRId64, strstr(push.pull.url, "/-/merge_requests/") ? '!' : '#',
                   push.pull.number);
    for (size_t i = 0; i < COUNT_OF(by_ci); i++)
        if (text_equal(push.ci, by_ci[i][0]))
            render_put(out, ". %s", by_ci[i][1]);
    if (!TEXT_IS_ANY(push.ci, "green", "pending"))
        render_clause(out, ": ", render_reason(out, push.detail), "");
    render_put(out, ".\n\n");
}

/* How things stand, and what to do next. */
static void summary_put(Renderer *out, const Facts *facts) {
    const IncidentView *incident = &facts->incident;
    IncidentView group = incident_view_read(facts->group);

    render_put(out, "### darn: %s\n\n", headline_of(facts));
    if (facts->notice) {
        const char *command = render_piece(out, "/darn %s", json_get_label(facts->notice, "command"));
        render_put(out, "**Not done:** %s from %s", render_name(out, command),
                   render_name(out, json_get_label(facts->notice, "login")));
        render_clause(out, ": ", render_reason(out, json_get_label(facts->notice, "text")), "");
        render_put(out, "\n\n");
    }
    if (facts->outdated)
        render_put(out, "This is about %s. The branch has moved on since.\n\n", render_id(out, incident->sha));
    if (!facts->approval && !facts->group && !text_equal(incident->state, "promoted"))
        render_clause(out, "Reason: ", render_reason(out, incident->reason), "\n\n");
    FOR_EACH_ITEM (push, incident->pushes)
        if (push_index + PUSHES_SHOWN >= json_array_size(incident->pushes))
            push_put(out, push_view_read(push));
    if (words_is_diagnosis(facts->fix.flags))
        render_put(out, "The patch below only undoes them, and that may take away the point of the change.\n\n");
    render_clause(out, "**Still red with the patch:** ", words_left(out, &facts->fix), ".\n\n");
    render_clause(out, "**Read the patch with care:** it is flagged ", render_list(out, facts->fix.flags), ".\n\n");
    FOR_EACH_ITEM (why, facts->fix.flag_reasons)
        if (why_index < REASONS_SHOWN)
            render_clause(out, "Because ", render_reason(out, json_get_label(why, "reason")), "\n\n");
    if (facts->group && !facts->approval)
        render_put(out,
                   "This change is not the cause. The failure is repaired once, on %s, as incident %" PRId64
                   ", which is now %s.\n\n",
                   render_name(out, words_branch(group.ref)), group.id, render_name(out, group.state));
    render_clause(out, "**Next:** ", advice_of(out, facts) ?: "", "\n\n");
}

static void job_put(Renderer *out, const json_t *job, const char *site) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    const char *name = json_get_label(job, "name"), *step = json_get_label(job, "step");
    const char *check = json_get_text(job, "check"), *url = json_get_label(job, "url");
    const char *path = *site ? text_after(url, site) : NULL;

    render_put(out, "- CI job %s %s", render_name(out, name),
               text_equal(json_get_text(job, "conclusion"), "cancelled") ? "was cancelled" : "failed");
    if (*step)
        render_put(out, " at %s", render_name(out, step));
    if (check && !text_equal(check, name))
        render_put(out, ", and stands for the check %s", render_name(out, check));
    /* Whoever sets a status chooses its address, so only the forge's own pages are linked. */
    if (path && *path == '/' && !path[strspn(path, plain)])
        render_put(out, " ([log](%s))", url);
    render_clause(out, "; left alone: ", render_reason(out, json_get_label(job, "skip")), "");
    render_put(out, "\n");
}

/* Whether `ci_job` leads from the failed jobs to checks, but not to this one. */
static bool is_other_check(const json_t *jobs, const char *check) {
    bool mapped = false;

    FOR_EACH_ITEM (job, jobs) {
        if (text_equal(json_get_text(job, "check"), check))
            return false;
        mapped |= json_get_text(job, "check") != NULL;
    }
    return mapped;
}

static void failure_put(Renderer *out, const FailureView *failure, const json_t *jobs) {
    CulpritView culprit = culprit_view_read(failure->culprit);

    if (*failure->failed_check)
        render_put(out, "- The check %s failed in darn's sandbox%s\n", render_name(out, failure->failed_check),
                   is_other_check(jobs, failure->failed_check)
                       ? ". **No failed job stands for it,** so CI may have failed for another cause"
                       : "");
    render_clause(out, "- Failing tests: ", render_list(out, failure->failed_tests), "\n");
    render_clause(out, "- Failing before this change, and left alone: ", render_list(out, failure->known_failures),
                  "\n");
    if (*culprit.commit)
        render_put(out, "- It began with %s\n", words_culprit(out, &culprit, CULPRIT_FILES));
    if (failure->drift && json_array_size(failure->drifted) == 0)
        render_put(out, "- A dependency has probably changed\n");
    FOR_EACH_ITEM (change, failure->drifted)
        if (change_index < ITEMS_SHOWN)
            render_put(out, "- A dependency moved: %s\n", words_drift(out, change));
}

static void cause_put(Renderer *out, const Facts *facts) {
    SCOPED(renderer_release) Renderer items = {.format = out->format};
    FailureView failure = failure_view_read(facts->failure);
    const json_t *jobs = facts->incident.jobs;
    const char *excerpt = failure.excerpt;

    FOR_EACH_ITEM (job, jobs)
        if (job_index < ITEMS_SHOWN)
            job_put(&items, job, facts->site);
    if (json_array_size(jobs) > ITEMS_SHOWN)
        render_put(&items, "- %zu more jobs failed\n", json_array_size(jobs) - ITEMS_SHOWN);
    failure_put(&items, &failure, jobs);
    if (items.text.size > 0)
        render_put(&items, "\n");

    /* CI's log is shown only where darn has no output of its own. */
    if (!facts->failure && TEXT_IS_ANY(facts->incident.state, "not-reproduced", "infra"))
        FOR_EACH_ITEM (job, jobs)
            if (!excerpt && !json_get_text(job, "skip") && *json_get_label(job, "excerpt")) {
                render_put(&items, "From CI's log of %s:\n\n", render_name(&items, json_get_label(job, "name")));
                excerpt = json_get_label(job, "excerpt");
            }
    if (excerpt && *excerpt)
        (void) markdown_block(&items.text, "text", excerpt, strlen(excerpt), EXCERPT_ROOM);
    render_clause(out, "#### Cause\n\n", buffer_text(&items.text), "");
}

static void evidence_put(Renderer *out, const Facts *facts) {
    StalenessView staleness = staleness_view_read(facts->incident.staleness);

    if (!text_equal(facts->fix.verdict, "passed"))
        return;
    render_put(out, "#### Evidence\n\n- The patch alone was applied to %s", render_id(out, facts->fix.base));
    render_clause(out, ", merged with ", render_id(out, facts->incident.merged), " as in CI,");
    render_put(out, " in a fresh sandbox, and passed");
    if (*words_left(out, &facts->fix))
        render_clause(out, " all but ", words_left(out, &facts->fix), "");
    else
        render_clause(out, " ", render_list(out, facts->checks), "");
    if (staleness.measured)
        render_put(out, "\n- At the last look at the branch: %s%s", words_staleness(out, facts->incident.staleness),
                   staleness.stale ? ". A stale fix lands only if it passes again" : "");
    render_put(out, "\n\n");
}

static void candidates_put(Renderer *out, const Facts *facts) {
    size_t count = json_array_size(facts->incident.candidates);

    if (count == 0)
        return;
    render_put(out, "<details><summary>%s</summary>\n\n", render_count(out, (int64_t) count, "candidate"));
    for (size_t i = 0; i < count && i < CANDIDATES_SHOWN; i++) {
        CandidateView candidate = candidate_view_read(json_array_get(facts->incident.candidates, i));
        render_put(out, "- Fixer %s: %s", render_name(out, candidate.fixer), render_name(out, candidate.verdict));
        if (candidate.added > 0 || candidate.removed > 0)
            render_put(out, ", +%" PRId64 " -%" PRId64, candidate.added, candidate.removed);
        render_clause(out, ", flagged ", render_list(out, candidate.flags), "");
        render_clause(out, ", ", render_reason(out, candidate.reason), "");
        render_put(out, "\n");
    }
    render_put(out, "\n</details>\n\n");
}

/* Markdown has no way to carry a CR, or bytes that are not UTF-8. False if it does not fit. */
static bool encoded_put(Renderer *out, const Buffer *patch, size_t room) {
    SCOPED(buffer_release) Buffer encoded = {0};

    if ((patch->size + 2) / 3 * 4 + DIFF_NOTES_ROOM > room)
        return false;
    base64_encode(patch->data, patch->size, &encoded);
    render_put(out, "<details><summary>Some bytes cannot be shown as they are. The exact patch</summary>\n\n"
                    "Save this as `fix.b64`, and run `base64 -d fix.b64 | git apply`.\n\n");
    (void) markdown_block(&out->text, "text", encoded.data, encoded.size, room);
    render_put(out, "</details>\n\n");
    return true;
}

/* Returns whether it shows the patch whole and unchanged. */
static bool patch_put(Renderer *out, const Facts *facts, size_t room) {
    SCOPED(buffer_release) Buffer patch = {0};
    const CandidateView *fix = &facts->fix;
    Buffer *text = &out->text;
    size_t end = text->size + room - DIFF_NOTES_ROOM;
    bool verified = text_equal(fix->verdict, "passed");

    json_bytes_read(facts->patch, &patch);
    if (patch.size == 0)
        return false;
    render_put(out, "#### %s\n\nBy %s, +%" PRId64 " -%" PRId64 ".", verified ? "Patch" : "Suggestion, not verified",
               render_name(out, fix->fixer), fix->added, fix->removed);
    if (!verified)
        render_clause(out, " darn will not apply it: ", render_reason(out, fix->reason), "");
    render_put(out, "%s\n\n", pushed_headline(&facts->incident) ? "" : " To apply it by hand, use `git apply`.");

    bool exact =
        text->size < end && markdown_block(text, "diff", patch.data, patch.size, end - text->size) && !facts->masked;
    if (!exact && (facts->masked || text->size >= end || !encoded_put(out, &patch, end - text->size)))
        render_put(out, "**This is not the whole patch:** %s. Where darn runs, `darn diff %" PRId64 "` prints it.\n\n",
                   facts->masked ? "what looks like a secret is hidden" : "it is too long", facts->incident.id);
    return exact;
}

/* A part is left out whole if it does not fit, so that no fence or span stays open. */
static void part_add(Renderer *out, void (*put)(Renderer *out, const Facts *facts), const Facts *facts, size_t limit) {
    SCOPED(renderer_release) Renderer part = {.format = out->format};

    put(&part, facts);
    if (out->text.size + part.text.size <= limit)
        buffer_puts(&out->text, buffer_text(&part.text));
}

char *comment_render(const json_t *facts, size_t limit, bool *ret_exact) {
    SCOPED(renderer_release) Renderer out = {.format = FORMAT_COMMENT}, tail = {.format = FORMAT_COMMENT};
    Facts read = facts_read(facts);
    SCOPED(memory_release) char *marker = comment_marker(read.incident.project);

    render_put(&out, "%s\n", marker);
    part_add(&out, summary_put, &read, limit / 2);
    part_add(&out, cause_put, &read, limit / 2);
    part_add(&tail, evidence_put, &read, limit / 5);
    part_add(&tail, candidates_put, &read, limit / 5);
    if (read.incident.id)
        render_put(&tail,
                   "Incident %" PRId64 " at %s. This comment is edited in place. Where darn runs, `darn show %" PRId64
                   "` has the rest.\n",
                   read.incident.id, render_id(&tail, read.incident.sha), read.incident.id);
    *ret_exact = patch_put(&out, &read, limit - out.text.size - tail.text.size);
    buffer_puts(&out.text, buffer_text(&tail.text));
    while (out.text.data[out.text.size - 1] == '\n')
        out.text.data[--out.text.size] = '\0';
    return buffer_take(&out.text);
}
