#include "incident/forks.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"

#define SHORTEST_COMMIT 7

static const json_t *fork_pull(const Arrival *arrival) {
    const json_t *pull = json_object_get(arrival->finding, "pull");
    return text_equal(json_get_text(pull, "origin"), "fork") ? pull : NULL;
}

/* No API tells when a head was pushed, but it was before the pull's last change and before its CI. Some clocks count
 * only seconds, as the result does, so a request that brings the first news of a push must be from a later one. */
static int64_t head_since(const Arrival *arrival, const json_t *pull) {
    const char *project = json_get_label(arrival->project, "name"), *head = json_get_label(pull, "head_sha");
    int64_t number = json_get_int(pull, "number"), since = json_get_int(pull, "updated") ?: INT64_MAX;
    int64_t first = json_get_int(json_object_get(arrival->finding, "ci"), "first");
    Db *db = arrival->engine->db;

    bool is_news = db_number(db, "SELECT head <> ? FROM fork_pulls WHERE project = ? AND number = ?", DB_TEXT(head),
                             DB_TEXT(project), DB_INT(number));
    since =
        db_number(db,
                  "INSERT INTO fork_pulls (project, number, head, since) VALUES (?, ?, ?3, ?4)"
                  " ON CONFLICT DO UPDATE SET since = iif(head = ?3, min(since, ?4), ?4), head = ?3"
                  " RETURNING since",
                  DB_TEXT(project), DB_INT(number), DB_TEXT(head), DB_INT(first > 0 && first < since ? first : since));
    return since / (int64_t) USEC_PER_SEC + is_news;
}

bool fork_note(Arrival *arrival) {
    const json_t *pull = fork_pull(arrival), *finding = arrival->finding;
    const char *named = json_get_label(json_object_get(arrival->event, "comment"), "argument");
    const char *head = json_get_text(pull, "head_sha");

    if (!head)
        return true;
    int64_t since = head_since(arrival, pull);
    if (!json_get_bool(finding, "can_write") || !json_object_get(finding, "ci"))
        return true;

    bool names_commit = strlen(named) >= SHORTEST_COMMIT && !named[strspn(named, "0123456789abcdef")];
    if (names_commit ? !text_after(head, named) : json_get_int(finding, "asked") / (int64_t) USEC_PER_SEC < since) {
        (void) arrival_end(arrival, "ignored",
                           "the request may be for an earlier commit than the fork's head; `/darn fix %.12s` asks for "
                           "that one",
                           head);
        return false;
    }
    db_run(arrival->engine->db, "UPDATE fork_pulls SET allowed = head WHERE project = ? AND number = ?",
           DB_TEXT(json_get_text(arrival->project, "name")), DB_INT(json_get_int(pull, "number")));
    return true;
}

bool fork_is_allowed(Arrival *arrival) {
    const json_t *pull = fork_pull(arrival), *forge = json_object_get(arrival->project, "forge");

    if (!pull ||
        db_number(arrival->engine->db, "SELECT 1 FROM fork_pulls WHERE project = ? AND number = ? AND allowed = ?",
                  DB_TEXT(json_get_text(arrival->project, "name")), DB_INT(json_get_int(pull, "number")),
                  DB_TEXT(json_get_text(arrival->finding, "sha"))))
        return true;
    if (forge)
        (void) arrival_end(arrival, "ignored",
                           "pull %" PRId64 " is from a fork: a writer can ask with `/darn fix` or the label '%s'",
                           json_get_int(pull, "number"), json_get_label(forge, "label"));
    else
        (void) arrival_end(arrival, "ignored",
                           "the commit is from a fork, and without `forge:` no writer can ask for it");
    return false;
}
