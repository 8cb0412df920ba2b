#include "incident/intake/fork_pulls.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/param.h>

#include "base/quantity.h"
#include "base/text.h"

/* A commit can be made to share its first few digits with another. */
enum { SHORTEST_COMMIT = 7, EXACT_COMMIT = 12 };

static const json_t *fork_pull(const Arrival *arrival) {
    const json_t *pull = json_object_get(arrival->finding, "pull");
    return text_equal(json_get_text(pull, "origin"), "fork") ? pull : NULL;
}

/* Gives the earliest time of a request that is for this head. A pull does not tell when its head was pushed, but that
 * was before the pull's last change, after its other heads were seen, and before its CI unless the head has come back.
 * Some clocks count only seconds, so a request that brings the first news of a push must be from a later one. */
static int64_t head_since(const Arrival *arrival, const json_t *pull) {
    const char *project = arrival->project->name, *head = json_get_label(pull, "head_sha");
    int64_t number = json_get_int(pull, "number"), updated = json_get_int(pull, "updated");
    int64_t first = json_get_int(json_object_get(arrival->finding, "ci"), "first"), second = (int64_t) USEC_PER_SEC;
    Db *db = arrival->engine->db;

    SCOPED(json_release)
    json_t *old =
        db_row(db, "SELECT * FROM fork_pulls WHERE project = ? AND number = ?", DB_TEXT(project), DB_INT(number));
    bool is_news = old && !text_equal(json_get_text(old, "head"), head);
    int64_t other_seen = json_get_int(old, is_news ? "seen" : "other_seen"), since = updated ?: INT64_MAX - second;
    if (first > other_seen)
        since = MIN(since, first);
    if (old && !is_news)
        since = MIN(since, json_get_int(old, "since"));
    db_run(db,
           "INSERT INTO fork_pulls (project, number, head, since, seen, other_seen) VALUES (?, ?, ?3, ?4, ?5, ?6)"
           " ON CONFLICT DO UPDATE SET head = ?3, since = ?4, seen = max(seen, ?5), other_seen = ?6",
           DB_TEXT(project), DB_INT(number), DB_TEXT(head), DB_INT(since), DB_INT(updated), DB_INT(other_seen));
    return MAX((since / second + is_news) * second, other_seen + 1);
}

bool fork_pull_note(Arrival *arrival) {
    const json_t *pull = fork_pull(arrival), *finding = arrival->finding;
    const char *named = json_get_label(json_object_get(arrival->event, "comment"), "argument");
    const char *head = json_get_text(pull, "head_sha");

    if (!head)
        return true;
    int64_t since = head_since(arrival, pull);
    if (!json_get_bool(finding, "can_write") || !json_object_get(finding, "ci"))
        return true;

    size_t digits = strspn(named, "0123456789abcdefABCDEF");
    if (named[digits] || digits < SHORTEST_COMMIT)
        digits = 0;
    if (strncasecmp(head, named, digits) != 0 || (digits < EXACT_COMMIT && json_get_int(finding, "asked") < since)) {
        (void) arrival_end(arrival, "ignored",
                           "the request may be for an earlier commit than the fork's head; `/darn fix %.12s` asks for "
                           "that one",
                           head);
        return false;
    }
    db_run(arrival->engine->db, "UPDATE fork_pulls SET allowed = head WHERE project = ? AND number = ?",
           DB_TEXT(arrival->project->name), DB_INT(json_get_int(pull, "number")));
    return true;
}

bool fork_pull_is_allowed(Arrival *arrival) {
    const json_t *pull = fork_pull(arrival);
    const ForgeOptions *forge = &arrival->project->forge;

    if (!pull ||
        db_number(arrival->engine->db, "SELECT 1 FROM fork_pulls WHERE project = ? AND number = ? AND allowed = ?",
                  DB_TEXT(arrival->project->name), DB_INT(json_get_int(pull, "number")),
                  DB_TEXT(json_get_text(arrival->finding, "sha"))))
        return true;
    if (forge->type)
        (void) arrival_end(arrival, "ignored",
                           "pull %" PRId64 " is from a fork: a writer can ask with `/darn fix` or the label '%s'",
                           json_get_int(pull, "number"), forge->label);
    else
        (void) arrival_end(arrival, "ignored",
                           "the commit is from a fork, and without `forge:` no writer can ask for it");
    return false;
}
