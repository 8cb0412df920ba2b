/* Pulls, issues and their comments, on any forge. */
#include <strings.h>

#include "base/quantity.h"
#include "base/text.h"
#include "forge/shape.h"
#include "forge/type.h"

/* Leaves room for "Draft: " within every forge's 255. */
#define TITLE_LIMIT 240

size_t forge_body_limit(const Forge *forge) {
    return forge->type->body_limit;
}

/* GitLab drops carriage returns before it looks for quick actions. */
static char *body_prepare(const Forge *forge, const char *body) {
    SCOPED(buffer_release) Buffer out = {0};

    for (const char *at = body ?: ""; *at; at++) {
        if (forge->type->quick_actions && *at == '\r')
            continue;
        if (forge->type->quick_actions && *at == '/' && (out.size == 0 || out.data[out.size - 1] == '\n'))
            buffer_puts(&out, " ");
        buffer_append(&out, at, 1);
    }
    /* GitLab also trims the text. */
    const char *text = buffer_text(&out);
    bool exposed = forge->type->quick_actions && text[strspn(text, " \t\n\v\f")] == '/';
    SCOPED(memory_release) char *safe = xformat("%s%s", exposed ? "&#8203;" : "", text);
    return shape_cut(safe, forge->type->body_limit);
}

int forge_pull(Forge *forge, int64_t number, json_t **ret_pull, Error *err) {
    SCOPED(json_release) json_t *pull = NULL;

    int r = forge->type->pull(forge, number, &pull, err);
    if (r < 0)
        return r;
    if (json_get_int(pull, "number") != number)
        return error_set(err, -EPROTO, "the forge's reply is not the pull request that was asked for");
    *ret_pull = MOVE(pull);
    return 0;
}

int forge_pulls(Forge *forge, json_t **ret_pulls, Error *err) {
    return forge->type->pulls(forge, ret_pulls, err);
}

static int open_pull_add(Forge *forge, int64_t number, json_t *pulls, Error *err) {
    SCOPED(json_release) json_t *pull = NULL;

    int r = forge_pull(forge, number, &pull, err);
    if (r >= 0 && pull_read(pull).state == PULL_OPEN)
        json_array_append(pulls, pull);
    return r;
}

int forge_pulls_of_commit(Forge *forge, const char *sha, json_t **ret_pulls, Error *err) {
    SCOPED(json_release) json_t *open = NULL, *found = json_array();
    int64_t number = 0;

    int r = forge_pulls(forge, &open, err);
    FOR_EACH_ITEM (item, open) {
        Pull pull = pull_read(item);
        if (r >= 0 && (text_equal(pull.head_sha, sha) || text_equal(pull.merge_sha, sha)))
            r = open_pull_add(forge, pull.number, found, err);
    }
    if (r >= 0 && json_array_size(found) == 0 && json_array_size(open) > 0 && forge->type->pull_of_merge)
        r = forge->type->pull_of_merge(forge, sha, &number, err);
    if (r >= 0 && number > 0)
        r = open_pull_add(forge, number, found, err);
    if (r >= 0)
        *ret_pulls = MOVE(found);
    return r;
}

/* With a 'base', only open pulls into it count. */
static int pull_find(Forge *forge, const char *branch, const char *base, json_t **ret_pull, Error *err) {
    SCOPED(json_release) json_t *pulls = NULL;
    json_t *newest = NULL;

    int r = forge->type->pulls_near(forge, branch, &pulls, err);
    if (r < 0)
        return r;
    FOR_EACH_ITEM (item, pulls) {
        Pull pull = pull_read(item);
        if (base && !(text_equal(pull.base_ref, base) && json_get_bool(item, "can_push")))
            continue;
        if (text_equal(pull.head_ref, branch) && pull.origin == HEAD_BRANCH &&
            pull.number > json_get_int(newest, "number"))
            newest = item;
    }
    *ret_pull = json_incref(newest);
    return 0;
}

int forge_pull_of_branch(Forge *forge, const char *branch, json_t **ret_pull, Error *err) {
    return pull_find(forge, branch, NULL, ret_pull, err);
}

int forge_pull_open(Forge *forge, const ForgeProposal *proposal, json_t **ret_pull, Error *err) {
    SCOPED(memory_release) char *line = text_printable(proposal->title, strlen(proposal->title), false);
    SCOPED(memory_release) char *title = shape_cut(line, TITLE_LIMIT), *body = body_prepare(forge, proposal->body);
    ForgeProposal fitted = *proposal;

    fitted.title = title;
    fitted.body = body;
    int r = forge->type->pull_create(forge, &fitted, ret_pull, err);
    if (r != -EEXIST)
        return r;
    *err = (Error){0};
    r = pull_find(forge, proposal->head, proposal->base, ret_pull, err);
    if (r >= 0 && !*ret_pull)
        return error_set(err, -EEXIST, "the forge has a pull request from '%s', but does not list it", proposal->head);
    return r;
}

int forge_pull_close(Forge *forge, int64_t number, Error *err) {
    SCOPED(json_release) json_t *pull = NULL;

    int r = forge_pull(forge, number, &pull, err);
    return r < 0 || pull_read(pull).state != PULL_OPEN ? r : forge->type->pull_close(forge, number, err);
}

static int comment_compare(const void *a, const void *b) {
    const json_t *left = *(json_t *const *) a, *right = *(json_t *const *) b;
    const char *key = json_get_int(left, "created") != json_get_int(right, "created") ? "created" : "id";

    return (json_get_int(left, key) > json_get_int(right, key)) - (json_get_int(left, key) < json_get_int(right, key));
}

static json_t *comments_order(const json_t *comments, uint64_t since_usec) {
    SCOPED(memory_release) json_t **items = xalloc((json_array_size(comments) + 1) * sizeof(json_t *));
    json_t *ordered = json_array();
    size_t count = 0;

    /* Most forges count whole seconds. */
    FOR_EACH_ITEM (comment, comments)
        if ((uint64_t) json_get_int(comment, "updated") >= since_usec - since_usec % USEC_PER_SEC)
            items[count++] = comment;
    qsort(items, count, sizeof(json_t *), comment_compare);
    for (size_t i = 0; i < count; i++)
        json_array_append(ordered, items[i]);
    return ordered;
}

int forge_comments(Forge *forge, ForgeThread thread, int64_t number, json_t **ret_comments, Error *err) {
    SCOPED(json_release) json_t *comments = NULL;

    int r = forge->type->comments(forge, thread, number, &comments, err);
    if (r >= 0)
        *ret_comments = comments_order(comments, 0);
    return r;
}

int forge_comments_since(Forge *forge, uint64_t since_usec, json_t **ret_comments, Error *err) {
    SCOPED(json_release) json_t *comments = NULL;

    int r = forge->type->comments_since(forge, since_usec, &comments, err);
    if (r >= 0)
        *ret_comments = comments_order(comments, since_usec);
    return r;
}

int forge_comment_find(Forge *forge, ForgeThread thread, int64_t number, const char *marker, json_t **ret_comment,
                       Error *err) {
    SCOPED(json_release) json_t *self = NULL, *comments = NULL;

    int r = forge_self(forge, &self, err);
    if (r >= 0)
        r = forge_comments(forge, thread, number, &comments, err);
    if (r < 0)
        return r;
    *ret_comment = NULL;
    FOR_EACH_ITEM (comment, comments)
        if (!*ret_comment && json_get_int(json_object_get(comment, "author"), "id") == json_get_int(self, "id") &&
            text_after(json_get_label(comment, "body"), marker))
            *ret_comment = json_incref(comment);
    return 0;
}

int forge_comment_write(Forge *forge, ForgeThread thread, int64_t number, int64_t id, const char *body,
                        json_t **ret_comment, Error *err) {
    SCOPED(memory_release) char *fitted = body_prepare(forge, body);
    SCOPED(json_release) json_t *comment = NULL;

    int r = forge->type->comment_write(forge, thread, number, id, fitted, &comment, err);
    if (r < 0)
        return r;
    if (json_get_int(comment, "id") == 0)
        return error_set(err, -EPROTO, "the forge's reply names no comment");
    if (ret_comment)
        *ret_comment = MOVE(comment);
    return 0;
}

int forge_issue(Forge *forge, int64_t number, json_t **ret_issue, Error *err) {
    return forge->type->issue(forge, number, ret_issue, err);
}

static bool has_label(const json_t *issue, const char *label) {
    FOR_EACH_ITEM (name, json_object_get(issue, "labels"))
        if (strcasecmp(json_string_value(name), label) == 0)
            return true;
    return false;
}

int forge_issues(Forge *forge, const char *label, json_t **ret_issues, Error *err) {
    SCOPED(json_release) json_t *issues = NULL;

    int r = forge->type->issues(forge, label, &issues, err);
    if (r < 0)
        return r;
    *ret_issues = json_array();
    FOR_EACH_ITEM (issue, issues)
        if (has_label(issue, label))
            json_array_append(*ret_issues, issue);
    return 0;
}

int forge_labelling(Forge *forge, ForgeThread thread, int64_t number, const char *label, json_t **ret_labelling,
                    Error *err) {
    SCOPED(json_release) json_t *events = NULL;
    json_t *last = NULL;

    int r = forge->type->label_events(forge, thread, number, &events, err);
    if (r < 0)
        return r;
    FOR_EACH_ITEM (event, events)
        if (strcasecmp(json_get_label(event, "label"), label) == 0 &&
            json_get_int(event, "id") >= json_get_int(last, "id"))
            last = event;
    *ret_labelling = json_get_bool(last, "added") ? json_incref(last) : NULL;
    return 0;
}
