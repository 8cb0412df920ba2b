#include "incident/intake/commands.h"

#include <inttypes.h>
#include <strings.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/lifecycle/actions.h"
#include "incident/output/comment.h"
#include "store/records/audit.h"

#define OLDEST_COMMAND (7 * USEC_PER_DAY)
/* How far the forge's clock may lag behind this host's. */
#define CLOCK_SLACK USEC_PER_MINUTE
/* Whoever writes the pull has a say in the patch, and could make two patches share fewer digits. */
#define SHORTEST_DIGEST 12

typedef struct Order {
    IncidentTxn txn;
    const json_t *command;
    const char *word, *argument;
    int64_t id; /* Of the comment. */
    uint64_t time;
    char *person;
    json_t *thread; /* Its row of the outbox, once the person is known to be a writer. */
} Order;

static void order_release(Order *order) {
    incident_release(&order->txn.incident);
    free(order->person);
    json_decref(order->thread);
}

/* Times may be whole seconds, so a tie proves nothing. Ids do, for a comment that had the patch from the start. */
static bool was_shown_before(const Order *order) {
    SCOPED(memory_release) char *offer = comment_offer(&order->txn);
    uint64_t offered = (uint64_t) json_get_int(order->thread, "offered");

    if (!offer || !text_equal(offer, json_get_text(order->thread, "offer")))
        return false;
    if (json_get_int(order->thread, "offered_first"))
        return order->id > json_get_int(order->thread, "comment");
    return offered > 0 && order->time > offered;
}

/* A digest names no stage, so a repeated or late approval of one stage must not open the next. */
static bool may_be_for_earlier_stage(const Order *order) {
    int64_t since = db_number(order->txn.db,
                              "SELECT min(time) FROM events WHERE incident = ?1 AND text GLOB 'waiting*' AND time >"
                              " (SELECT max(time) FROM steps WHERE incident = ?1 AND state = 'passed')",
                              DB_INT(order->txn.incident.id));

    return order->time < (uint64_t) since && !was_shown_before(order);
}

static int digest_check(const Order *order, const char *digest, Error *err) {
    size_t size = strlen(order->argument);

    if (size == 0)
        return was_shown_before(order)
                   ? 0
                   : error_set(err, -EPERM,
                               "this comment was not showing the whole of this patch when that was written; read it,"
                               " then write: /darn approve %.12s",
                               digest);
    if (size < SHORTEST_DIGEST || strspn(order->argument, "0123456789abcdefABCDEF") != size)
        return error_set(err, -EINVAL, "only %d or more digits of the digest may follow, as in: /darn approve %.12s",
                         SHORTEST_DIGEST, digest);
    if (strncasecmp(digest, order->argument, size) != 0)
        return error_set(err, -EPERM, "the patch is now %.12s, not %.64s; read it again", digest, order->argument);
    if (may_be_for_earlier_stage(order))
        return error_set(err, -EPERM,
                         "that was written before the patch waited for %s; to approve that too, write it again",
                         order->txn.incident.now.stage);
    return 0;
}

static int order_approve(Order *order, Error *err) {
    IncidentTxn *txn = &order->txn;
    SCOPED(stored_candidate_release) StoredCandidate candidate = candidate_current(txn->db, &txn->incident);
    const json_t *stage = comment_waiting_stage(txn);

    if (stage && !comment_governs(txn->project, stage))
        return error_set(err, -EPERM, "%s is a %s stage, which comments approve only if forge.comment_stages lists it",
                         json_get_label(stage, "name"), json_get_label(stage, "type"));
    int r = stage ? digest_check(order, candidate.digest ?: "", err) : 0;
    return r < 0 ? r : action_approve(txn, NULL, order->person, err);
}

static int order_reject(Order *order, Error *err) {
    SCOPED(json_release) json_t *request = json_pack("{s:s}", "reason", order->argument);

    if (comment_is_outranked(&order->txn, true))
        return error_set(err, -EPERM, "that would undo a stage that forge.comment_stages does not list");
    int r = action_reject(&order->txn, request, order->person, err);
    if (r >= 0)
        engine_cancel(order->txn.engine, order->txn.incident.id);
    return r;
}

static int order_retry(Order *order, Error *err) {
    const json_t *pull = json_object_get(order->command, "pull_state");
    const char *head = json_get_text(pull, "head_sha"), *state = json_get_text(pull, "state");

    if (state && !text_equal(state, "open"))
        return error_set(err, -EALREADY, "this is %s already", state);
    if (head && !text_equal(head, order->txn.incident.sha) && !incident_is_open(&order->txn.incident))
        return error_set(err, -EALREADY, "the branch has moved on from %.12s; if CI fails now, write: /darn fix",
                         order->txn.incident.sha);
    return action_retry(&order->txn, NULL, order->person, err);
}

static int order_fix(Order *order, Error *err) {
    if (json_get_bool(order->command, "opened") || incident_is_open(&order->txn.incident))
        return 0;
    return order_retry(order, err);
}

static int order_run(Order *order, Error *err) {
    static const struct {
        const char *word;
        int (*run)(Order *order, Error *err);
    } words[] = {{"fix", order_fix}, {"approve", order_approve}, {"reject", order_reject}, {"retry", order_retry}};
    const Incident *incident = &order->txn.incident;

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!text_equal(words[i].word, order->word))
            continue;
        if (json_get_text(order->command, "refusal"))
            return error_set(err, -EALREADY, "%s", json_get_label(order->command, "refusal"));
        if (!incident->row)
            return error_set(err, -EALREADY, "darn is not working on this; to start it, write: /darn fix");
        if (words[i].run != order_fix && order->time && order->time + CLOCK_SLACK < incident->created)
            return error_set(err, -EALREADY, "that was written before incident %" PRId64 " began", incident->id);
        return words[i].run(order, err);
    }
    return error_set(err, -EINVAL, "the commands are fix, approve [DIGEST], reject [REASON] and retry");
}

/* These get no answer, or anyone could make darn write. */
static int order_admit(Order *order, Error *err) {
    int64_t pull = json_get_int(order->command, "pull");

    if (!json_get_bool(order->command, "can_write"))
        return error_set(err, -EPERM, "the forge does not confirm write permission");
    if (order->time && order->time + OLDEST_COMMAND < realtime_usec())
        return error_set(err, -ESTALE, "the comment is more than %s old", duration_text(OLDEST_COMMAND).text);
    order->thread = db_row(order->txn.db,
                           "INSERT INTO outbox (project, thread, number, command) VALUES (?1, ?2, ?3, ?4)"
                           " ON CONFLICT DO UPDATE SET command = ?4 WHERE command < ?4"
                           " RETURNING id, comment, offer, offered, offered_first",
                           DB_TEXT(order->txn.project->name), DB_TEXT(pull ? "pull" : "issue"),
                           DB_INT(pull ?: json_get_int(order->command, "issue")), DB_INT(order->id));
    return order->thread ? 0 : error_set(err, -ESTALE, "this command, or a later one, was handled already");
}

static void order_answer(const Order *order, const char *login, const char *refusal) {
    SCOPED(json_release)
    json_t *notice =
        refusal ? json_pack("{s:s, s:s, s:o}", "login", login, "command", order->word, "text", json_text(refusal))
                : NULL;

    db_run(order->txn.db, "UPDATE outbox SET notice_json = ?, asked = 1, changes = changes + 1 WHERE id = ?",
           DB_JSON(notice), DB_INT(json_get_int(order->thread, "id")));
}

void commands_apply(Engine *engine, const Project *project, const json_t *command, SignalReceipt *ret_receipt) {
    static Error outcome;
    const json_t *comment = json_object_get(command, "comment");
    const char *login = json_get_label(json_object_get(command, "actor"), "login");
    SCOPED(order_release)
    Order order = {.txn = {.engine = engine, .db = engine->db, .project = project},
                   .command = command,
                   .word = json_get_label(comment, "command"),
                   .argument = json_get_label(comment, "argument"),
                   .id = json_get_int(comment, "id"),
                   .time = (uint64_t) json_get_int(command, "time"),
                   .person = xformat("%s:%s", project->forge.type, login)};
    Incident *incident = &order.txn.incident;
    bool found = incident_load(engine->db, json_get_int(command, "incident"), incident);
    IncidentProgress before = incident->now;

    outcome = (Error){0};
    int r = order_admit(&order, &outcome);
    if (r >= 0)
        r = order_run(&order, &outcome);
    if (order.thread)
        order_answer(&order, login, r < 0 ? outcome.message : NULL);
    if (found && r < 0)
        incident_note(engine->db, incident, "refused `/darn %s` from %s: %s", order.word, order.person,
                      outcome.message);
    else if (found && text_equal(order.word, "fix"))
        incident_note(engine->db, incident, "%s asked for a fix", order.person);
    if (r >= 0) {
        (void) incident_save(engine->db, incident);
        audit_action(order.txn.db, &order.txn.incident, &before, order.person, "forge", order.word);
    }
    engine_wake(engine);
    *ret_receipt = (SignalReceipt){r < 0 ? "ignored" : "stored", outcome.message, found ? incident->id : 0};
}
