#include "incident/output/outbox.h"

#include <inttypes.h>

#include "base/backoff.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/output/comment.h"
#include "store/schema.h"

#define POST_TIMEOUT (10 * USEC_PER_MINUTE)
/* Between two writes to one comment. It doubles with each failure, up to about an hour. */
#define PAUSE USEC_PER_SEC
#define MOST_DOUBLINGS 12

typedef struct Posting {
    struct Posting *next;
    Engine *engine;
    json_t *row, *facts; /* As they were when the job started. */
    Runner *runner;
} Posting;

struct Outbox {
    Posting *postings;
    sd_event_source *on_due;
};

static void posting_free(Posting *posting) {
    Posting **link = &posting->engine->outbox->postings;

    while (*link != posting)
        link = &(*link)->next;
    *link = posting->next;
    runner_release(&posting->runner);
    json_decref(posting->row);
    json_decref(posting->facts);
    free(posting);
}

static bool is_posting(const Outbox *outbox, const char *project) {
    for (const Posting *posting = outbox->postings; posting; posting = posting->next)
        if (text_equal(json_get_text(posting->row, "project"), project))
            return true;
    return false;
}

static uint64_t backoff_until(const json_t *row) {
    return realtime_usec() + backoff_usec(PAUSE, json_get_int(row, "tries"), MOST_DOUBLINGS);
}

static void outbox_commit(Db *db) {
    Error err = {0};

    if (db_commit(db, &err) < 0)
        log_error("cannot store what was posted: %s", err.message);
}

static void on_post_event(void *userdata, const char *name, const json_t *event) {
    const Posting *posting = userdata;
    Db *db = posting->engine->db;
    const char *offer = json_get_bool(event, "exact") ? json_get_text(posting->facts, "offer") : NULL;

    if (!text_equal(name, "comment"))
        return;
    db_begin(db);
    db_run(db,
           "UPDATE outbox SET comment = ?1, url = nullif(?2, ''), body = ?3, offer = ?4,"
           " asked = asked AND ?1 IS NULL, offered = iif(offer = ?4 AND comment = ?1, offered, ?5),"
           " offered_first = iif(offer = ?4 AND comment = ?1, offered_first, ?6) WHERE id = ?7",
           DB_ID(json_get_int(event, "id")), DB_TEXT(json_get_label(event, "url")),
           DB_TEXT(json_get_text(event, "body")), DB_TEXT(offer), DB_INT(json_get_int(event, "time")),
           DB_INT(json_get_bool(event, "created")), DB_INT(json_get_int(posting->row, "id")));
    outbox_commit(db);
}

static void end_store(Db *db, const Posting *posting, const JobEnd *end) {
    const json_t *row = posting->row, *result = end->result;
    const char *error = result ? json_get_text(result, "error") : end->error ?: "the job was lost";
    const char *trouble = error ?: json_get_text(result, "warning");
    uint64_t now = realtime_usec(), wait = (uint64_t) json_get_int(result, "wait");
    uint64_t due = error ? backoff_until(row) : json_get_bool(result, "wrote") ? now + PAUSE : 0;
    int64_t id = json_get_int(row, "id");

    if (trouble && !text_equal(trouble, json_get_text(row, "error")))
        log_warning("%s: %s %" PRId64 ": %s", json_get_label(row, "project"), json_get_label(row, "thread"),
                    json_get_int(row, "number"), trouble);
    db_run(db,
           "UPDATE outbox SET error = ?, due = ?, rests = ?, body = coalesce(?, body), status = coalesce(?, status)"
           " WHERE id = ?",
           DB_TEXT(trouble), DB_INT(due), DB_INT(wait ? now + wait : 0), DB_TEXT(json_get_text(result, "body")),
           DB_TEXT(json_get_text(result, "status")), DB_INT(id));
    if (!error)
        db_run(db, "UPDATE outbox SET changes = changes - ?, facts_json = ?, tries = 0 WHERE id = ?",
               DB_INT(json_get_int(row, "changes")), DB_JSON(posting->facts), DB_INT(id));
}

static void on_post_end(void *userdata, const JobEnd *end) {
    Posting *posting = userdata;
    Engine *engine = posting->engine;

    db_begin(engine->db);
    end_store(engine->db, posting, end);
    outbox_commit(engine->db);
    posting_free(posting);
    engine_wake(engine);
}

static void posting_start(Engine *engine, json_t *row, json_t *facts) {
    SCOPED(json_release)
    json_t *spec = engine_spec(engine, "post", engine_project(engine, json_get_label(row, "project")));
    Posting *posting = xalloc(sizeof *posting);
    Error err = {0};

    *posting = (Posting){engine->outbox->postings, engine, json_incref(row), json_incref(facts), NULL};
    engine->outbox->postings = posting;
    json_object_update_missing(spec, row);
    json_object_set(spec, "facts", facts);
    json_object_set(spec, "may_create", json_object_get(facts, "worthwhile"));
    if (runner_start(engine->event, spec, POST_TIMEOUT, (JobListener){on_post_event, on_post_end, posting},
                     &posting->runner, &err) < 0)
        on_post_end(posting, &(JobEnd){.error = err.message});
}

/* The facts to post for the row, with the intent stored; or NULL, with the row marked as up to date. */
static json_t *row_plan(Engine *engine, const json_t *row) {
    SCOPED(json_release) json_t *facts = comment_facts(engine, row);
    bool is_silent = !json_get_int(row, "comment") && !json_get_bool(facts, "worthwhile");
    int64_t id = json_get_int(row, "id");

    if (json_get_int(row, "tries") == 0 && (is_silent || json_equal(facts, json_object_get(row, "facts")))) {
        db_run(engine->db, "UPDATE outbox SET changes = 0 WHERE id = ?", DB_INT(id));
        return NULL;
    }
    /* From here until the job reports, nobody knows what the comment shows. */
    db_run(engine->db,
           "UPDATE outbox SET tries = tries + 1, due = ?, body = NULL, offer = iif(offer = ?, offer, NULL)"
           " WHERE id = ?",
           DB_INT(backoff_until(row)), DB_TEXT(json_get_text(facts, "offer")), DB_INT(id));
    return MOVE(facts);
}

/* Returns when to look again, or UINT64_MAX. A rate limit holds for the whole project. */
static uint64_t project_advance(Engine *engine, const char *project) {
    SCOPED(json_release) json_t *row = NULL, *facts = NULL;
    uint64_t again = UINT64_MAX;
    Error err = {0};

    db_begin(engine->db);
    while (!facts && again == UINT64_MAX) {
        json_decref(row);
        row = db_row(engine->db,
                     "SELECT *, max(due, (SELECT max(rests) FROM outbox WHERE project = ?1 AND changes > 0)) AS ready"
                     " FROM outbox WHERE project = ?1 AND changes > 0 ORDER BY due, id LIMIT 1",
                     DB_TEXT(project));
        if (!row)
            break;
        if ((uint64_t) json_get_int(row, "ready") > realtime_usec())
            again = (uint64_t) json_get_int(row, "ready");
        else
            facts = row_plan(engine, row);
    }
    if (db_commit(engine->db, &err) < 0) {
        log_error("%s: cannot plan a comment: %s; trying again shortly", project, err.message);
        return realtime_usec() + 2 * PAUSE;
    }
    if (facts)
        posting_start(engine, row, facts);
    return again;
}

static void outbox_wake_at(const Outbox *outbox, uint64_t usec) {
    uint64_t planned = 0;

    if (sd_event_source_get_enabled(outbox->on_due, NULL) > 0 &&
        sd_event_source_get_time(outbox->on_due, &planned) >= 0 && planned <= usec)
        return;
    (void) sd_event_source_set_time(outbox->on_due, usec);
    (void) sd_event_source_set_enabled(outbox->on_due, SD_EVENT_ONESHOT);
}

void outbox_advance(Engine *engine) {

    FOR_EACH_PROJECT (project, engine)
        if (engine->outbox && project->forge.type && !is_posting(engine->outbox, project->name))
            outbox_wake_at(engine->outbox, project_advance(engine, project->name));
}

static int on_due(sd_event_source *source, uint64_t usec, void *engine) {
    (void) source, (void) usec;
    outbox_advance(engine);
    return 0;
}

int outbox_start(Engine *engine, Error *err) {
    engine->outbox = xalloc(sizeof *engine->outbox);
    int r = sd_event_add_time(engine->event, &engine->outbox->on_due, CLOCK_REALTIME, 0, USEC_PER_MSEC, on_due, engine);
    if (r < 0)
        return error_add(err, r, "cannot add a timer");

    /* A request of a job that was killed may still be on its way, hence the pause. The configuration decides part of
     * what a comment says, so those of open incidents are looked at again. */
    db_begin(engine->db);
    db_run(engine->db, "UPDATE outbox SET due = ? WHERE tries > 0", DB_INT(realtime_usec() + PAUSE));
    db_run(engine->db, "INSERT INTO outbox_touch SELECT id FROM incidents WHERE " SQL_IS_OPEN);
    return db_commit(engine->db, err);
}

void outbox_stop(Engine *engine) {
    if (!engine->outbox)
        return;
    while (engine->outbox->postings)
        posting_free(engine->outbox->postings);
    sd_event_source_disable_unref(engine->outbox->on_due);
    free(MOVE(engine->outbox));
}

json_t *outbox_view(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    int64_t pull = json_get_int(incident->row, "pull_number"), issue = json_get_int(incident->row, "issue_number");
    SCOPED(json_release)
    json_t *row = db_row(txn->db,
                         "SELECT url, changes, error, tries, max(due, rests) AS due FROM outbox"
                         " WHERE project = ? AND thread = ? AND number = ?",
                         DB_TEXT(incident->project), DB_TEXT(pull ? "pull" : "issue"), DB_INT(pull ?: issue));
    const char *error = json_get_text(row, "error");
    bool retries = error && json_get_int(row, "tries") > 0;

    if (!row || !txn->project->forge.type)
        return NULL;
    return json_pack("{s:s?, s:b, s:s?, s:I, s:s?}", "url", json_get_text(row, "url"), "pending",
                     json_get_int(row, "changes") > 0, "error", error, "tries", (json_int_t) json_get_int(row, "tries"),
                     "next_try", retries ? timestamp_text((uint64_t) json_get_int(row, "due")).text : NULL);
}
