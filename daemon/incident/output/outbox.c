#include "incident/output/outbox.h"

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/output/comment.h"

#define POST_TIMEOUT (10 * USEC_PER_MINUTE)
#define RETRY_USEC (2 * USEC_PER_SEC)

struct Posting {
    Posting *next;
    Engine *engine;
    OutboxRow row; /* These two are as they were when the job started. */
    json_t *facts;
    Runner *runner;
};

static void posting_free(Posting *posting) {
    LIST_UNLINK(&posting->engine->postings, posting);
    runner_release(&posting->runner);
    outbox_row_release(&posting->row);
    json_decref(posting->facts);
    free(posting);
}

static bool is_posting(const Engine *engine, const char *project) {
    for (const Posting *posting = engine->postings; posting; posting = posting->next)
        if (text_equal(posting->row.project, project))
            return true;
    return false;
}

static void on_post_event(void *userdata, const char *name, const json_t *event) {
    const Posting *posting = userdata;
    Db *db = posting->engine->db;

    if (!text_equal(name, "comment"))
        return;
    db_begin(db);
    outbox_store_comment(db, &posting->row, posting->facts, event);
    db_commit_or_log(db, "cannot store what was posted");
}

static void on_post_end(void *userdata, const JobEnd *end) {
    Posting *posting = userdata;
    Engine *engine = posting->engine;

    db_begin(engine->db);
    outbox_store_end(engine->db, &posting->row, posting->facts, end->result, end->error);
    db_commit_or_log(engine->db, "cannot store what was posted");
    posting_free(posting);
    engine_wake(engine);
}

static void posting_start(Engine *engine, const OutboxRow *row, json_t *facts) {
    SCOPED(json_release) json_t *spec = engine_spec(engine, "post", engine_project(engine, row->project));
    Posting *posting = xalloc(sizeof *posting);
    Error err = {0};

    *posting = (Posting){engine->postings, engine, *row, json_incref(facts), NULL};
    json_incref(posting->row.row);
    engine->postings = posting;
    json_object_update_missing(spec, row->row);
    json_object_set(spec, "facts", facts);
    json_object_set(spec, "may_create", json_object_get(facts, "worthwhile"));
    if (runner_start(engine->event, spec, POST_TIMEOUT, (JobListener){on_post_event, on_post_end, posting},
                     &posting->runner, &err) < 0)
        on_post_end(posting, &(JobEnd){.error = err.message});
}

/* The facts to post for the row, with the try stored; or NULL, with the row marked as up to date. */
static json_t *row_plan(Engine *engine, const OutboxRow *row) {
    SCOPED(json_release) json_t *facts = comment_facts(engine, row);
    bool is_silent = !row->comment && !json_get_bool(facts, "worthwhile");

    if (row->tries == 0 && (is_silent || json_equal(facts, row->facts))) {
        outbox_skip(engine->db, row);
        return NULL;
    }
    outbox_try(engine->db, row, facts);
    return MOVE(facts);
}

/* Returns when to look again, or UINT64_MAX. */
static uint64_t project_advance(Engine *engine, const char *project) {
    SCOPED(outbox_row_release) OutboxRow row = {0};
    SCOPED(json_release) json_t *facts = NULL;
    uint64_t again = UINT64_MAX;
    Error err = {0};

    db_begin(engine->db);
    while (!facts && again == UINT64_MAX) {
        outbox_row_release(&row);
        if (!outbox_next(engine->db, project, &row))
            break;
        if (row.ready > realtime_usec())
            again = row.ready;
        else
            facts = row_plan(engine, &row);
    }
    if (db_commit(engine->db, &err) < 0) {
        log_error("%s: cannot plan a comment: %s; trying again shortly", project, err.message);
        return realtime_usec() + RETRY_USEC;
    }
    if (facts)
        posting_start(engine, &row, facts);
    return again;
}

void outbox_advance(Engine *engine) {
    FOR_EACH_PROJECT (project, engine)
        if (project->forge.type && !is_posting(engine, project->name))
            engine_wake_at(engine, project_advance(engine, project->name));
}

void outbox_stop(Engine *engine) {
    while (engine->postings)
        posting_free(engine->postings);
}
