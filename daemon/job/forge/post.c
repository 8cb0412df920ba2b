#include "job/forge/post.h"

#include "base/quantity.h"
#include "base/redact.h"
#include "base/sha256.h"
#include "base/text.h"
#include "forge/forge.h"
#include "stages/common/job_events.h"
#include "words/comment.h"

/* Nobody reads more, whatever the forge would take. */
#define LONGEST_COMMENT (256 * KIB)

typedef struct Post {
    const json_t *spec;
    json_t *result;
    Forge *forge;
    ForgeThread thread;
    int64_t number;
    json_t *facts, *comment;
    bool created;
} Post;

static void post_release(Post *post) {
    forge_release(&post->forge);
    json_decref(post->facts);
    json_decref(post->comment);
}

static char *digest_of(const char *text) {
    return sha256_hex(text, strlen(text), 64);
}

/* Before anything is cut, which would leave half a secret that nothing recognises. */
static json_t *facts_redact(const Job *job) {
    const json_t *given = json_object_get(job->spec, "facts");
    json_t *facts = redact_json_public(given), *fix = json_object_get(facts, "fix");

    json_object_set(facts, "project", json_object_get(given, "project"));
    if (!text_equal(json_get_text(fix, "patch"), json_get_text(json_object_get(given, "fix"), "patch")))
        json_object_set_new(fix, "masked", json_true());
    return facts;
}

static int comment_write(Post *post, int64_t id, const char *body, Error *err) {
    json_release(&post->comment);
    json_object_set_new(post->result, "wrote", json_true());
    return forge_comment_write(post->forge, post->thread, post->number, id, body, &post->comment, err);
}

/* Nothing is created without a look first: an earlier try may have worked and never been answered. */
static int comment_put(Post *post, const char *body, Error *err) {
    int64_t id = json_get_int(post->spec, "comment");

    int r = id ? comment_write(post, id, body, err) : -ENOENT;
    if (r != -ENOENT)
        return r;
    *err = (Error){0};
    SCOPED(memory_release) char *marker = comment_marker(json_get_label(post->facts, "project"));
    r = forge_comment_find(post->forge, post->thread, post->number, marker, &post->comment, err);
    if (r < 0 || text_equal(json_get_text(post->comment, "body"), body))
        return r;
    if (post->comment)
        return comment_write(post, json_get_int(post->comment, "id"), body, err);
    post->created = json_get_bool(post->spec, "may_create");
    return post->created ? comment_write(post, 0, body, err) : 0;
}

static int comment_update(Post *post, Error *err) {
    size_t limit = forge_body_limit(post->forge);
    bool exact = false;
    SCOPED(memory_release)
    char *body = comment_render(post->facts, limit < LONGEST_COMMENT ? limit : LONGEST_COMMENT, &exact);
    SCOPED(memory_release) char *digest = digest_of(body);

    if (text_equal(digest, json_get_text(post->spec, "body"))) {
        post->comment = json_pack("{s:s}", "url", json_get_label(post->spec, "url"));
        json_set_text(post->result, "body", digest);
        return 0;
    }
    int r = comment_put(post, body, err);
    if (r < 0)
        return error_add(err, r, "cannot post the comment");
    job_event("comment",
              json_pack("{s:I, s:s, s:s*, s:I, s:b, s:b}", "id", (json_int_t) json_get_int(post->comment, "id"), "url",
                        json_get_label(post->comment, "url"), "body", post->comment ? digest : NULL, "time",
                        (json_int_t) json_get_int(post->comment, "updated"), "exact", exact && post->comment, "created",
                        post->created));
    return 0;
}

/* The status only points to the comment. It is always "success", and only on a commit where a job has failed: there
 * it changes nothing, whereas "failure" or "pending" would outlive a green rerun and block the merge. */
static int status_update(Post *post, Error *err) {
    const json_t *options = json_object_get(json_object_get(post->spec, "project"), "forge");
    const char *sha = json_get_label(post->facts, "sha"), *url = json_get_label(post->comment, "url");
    ForgeStatus status = {"success", comment_headline(post->facts), *url ? url : NULL};
    SCOPED(memory_release) char *whole = xformat("%s %s %s", sha, url, status.description);
    SCOPED(memory_release) char *digest = digest_of(whole);
    bool is_red = false;

    FOR_EACH_ITEM (job, json_object_get(post->facts, "jobs"))
        is_red |= text_equal(json_get_text(job, "conclusion"), "failure") && !json_get_bool(job, "optional");
    if (!is_red || !post->comment || post->thread != FORGE_PULL || !json_get_bool(options, "status") ||
        text_equal(digest, json_get_text(post->spec, "status")))
        return 0;
    int r = forge_status_set(post->forge, sha, &status, err);
    if (r < 0)
        return error_add(err, r, "cannot set the commit status");
    json_set_text(post->result, "status", digest);
    return 0;
}

int job_post(const Job *job, json_t *result, Error *err) {
    SCOPED(post_release)
    Post post = {.spec = job->spec,
                 .result = result,
                 .thread = text_equal(json_get_text(job->spec, "thread"), "issue") ? FORGE_ISSUE : FORGE_PULL,
                 .number = json_get_int(job->spec, "number"),
                 .facts = facts_redact(job)};
    Error cause = {0};

    int r = forge_open(job->project, NULL, &post.forge, err);
    if (r < 0)
        return r;
    r = comment_update(&post, &cause);
    bool posted = r >= 0;
    if (posted)
        r = status_update(&post, &cause);
    /* A token that may not set statuses must not hold back the comment. */
    if (r < 0)
        json_set_text(result, posted && !forge_error_passes(r) ? "warning" : "error", cause.message);
    if (r == -EAGAIN)
        json_set_int(result, "wait", (int64_t) forge_wait_usec(post.forge));
    return 0;
}
