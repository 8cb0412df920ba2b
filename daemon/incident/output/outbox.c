#include "incident/output/outbox.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "forge/pull.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/pipeline.h"
#include "stages/promote/stage.h"
#include "store/lifecycle/pushes.h"
#include "store/lifecycle/steps.h"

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

bool comment_governs(const Project *project, const json_t *stage) {
    const StageType *type = stage_type(stage);

    return (type && type->branch) || json_has_string(project->forge.comment_stages, json_get_label(stage, "name"));
}

bool comment_is_outranked(const IncidentTxn *txn, bool live) {
    SCOPED(json_release) json_t *rows = steps_of(txn->db, txn->incident.id);

    FOR_EACH_ITEM (row, rows) {
        SCOPED(step_release) Step step = step_from_row(row);
        if ((!live || step.state != STEP_UNDONE) && !comment_governs(txn->project, step.options))
            return true;
    }
    return false;
}

const json_t *comment_waiting_stage(const IncidentTxn *txn) {
    SCOPED(stored_candidate_release) StoredCandidate candidate = candidate_current(txn->db, &txn->incident);
    return txn->incident.now.state == INCIDENT_WAITING ? pipeline_next(txn, &candidate) : NULL;
}

char *comment_offer(const IncidentTxn *txn) {
    SCOPED(stored_candidate_release) StoredCandidate candidate = candidate_current(txn->db, &txn->incident);
    const json_t *stage = comment_waiting_stage(txn);

    if (!stage || !permit_wants_approval(txn, stage, &candidate))
        return NULL;
    return xformat("%" PRId64 " %s %s", txn->incident.id, json_get_label(stage, "name"), candidate.digest ?: "");
}

static void forge_add(const IncidentTxn *txn, json_t *facts) {
    const Incident *incident = &txn->incident;
    const char *head = pull_read(incident->pull).head_sha;
    json_t *pushes = pushes_view(txn->db, incident->parent);
    bool outdated = head && !text_equal(head, incident->sha);

    FOR_EACH_ITEM (push, pushes)
        json_object_set_new(push, "earlier", json_true());
    SCOPED(json_release) json_t *own = pushes_view(txn->db, incident->id);
    json_array_extend(pushes, own);
    FOR_EACH_ITEM (push, own)
        outdated &= !text_equal(head, json_get_text(push, "sha"));
    if (txn->project->forge.url)
        json_set_text(facts, "site", txn->project->forge.url);
    json_object_update_new(facts, json_pack("{s:O?, s:s?}", "jobs", incident->jobs, "merged", incident->merged));
    json_object_set_new(facts, "outdated", json_boolean(outdated));
    json_object_set_new(facts, "pushes", pushes);
}

/* A new comment sends mail to everyone on the pull, so it waits for a finding. */
static bool is_worthwhile(const IncidentTxn *txn, const json_t *facts) {
    IncidentState state = txn->incident.now.state;
    Pull pull = pull_read(txn->incident.pull);

    if (json_get_bool(facts, "on_issue"))
        return true;
    if (pull_has_ended(&pull))
        return false;
    return json_object_get(facts, "group") || json_array_size(json_object_get(facts, "pushes")) > 0 ||
           state == INCIDENT_WAITING || state == INCIDENT_VERIFIED || state == INCIDENT_PROMOTED ||
           state == INCIDENT_UNFIXED || state == INCIDENT_FLAKY || state == INCIDENT_ROLLED_BACK ||
           state == INCIDENT_NEEDS_HUMAN || (state == INCIDENT_INFRA && txn->incident.now.candidate);
}

/* Not one that only repeats the state. And not one that may quote the operator's own commands, whose output is not for
 * everyone who can read the pull. */
static bool reason_is_shown(const IncidentTxn *txn) {
    const IncidentProgress *now = &txn->incident.now;
    SCOPED(json_release) json_t *stages = pipeline_stages(txn);

    if ((now->state == INCIDENT_PROMOTING && !now->unwind) ||
        (now->state == INCIDENT_VERIFIED && json_array_size(stages) == 0))
        return false;
    return !comment_is_outranked(txn, false);
}

static void incident_add(const IncidentTxn *txn, json_t *facts) {
    const Incident *incident = &txn->incident;
    json_t *checks = json_array();

    json_set_int(facts, "id", incident->id);
    json_set_text(facts, "sha", incident->sha);
    json_set_text(facts, "state", incident_state_name(incident->now.state));
    json_set_text(facts, "stage", incident->now.state == INCIDENT_WAITING ? incident->now.stage : "");
    json_object_set_new(facts, "undoing", json_boolean(incident->now.unwind != UNWIND_NONE));
    if (reason_is_shown(txn))
        json_set_text(facts, "reason", incident->now.reason);
    FOR_EACH_CHECK (check, txn->project)
        json_array_append_new(checks, json_text(check->name));
    json_object_update_new(facts, json_pack("{s:o, s:O?}", "checks", checks, "failure", incident->failure));
    json_object_update_new(facts, outbox_stored_facts(txn->db, incident));
    SCOPED(memory_release) char *offer = comment_offer(txn);
    if (offer) {
        const json_t *stage = comment_waiting_stage(txn);
        json_set_text(facts, "offer", offer);
        json_set_text(facts, "action", json_get_text(stage, "type"));
        json_set_text(facts, "approval", comment_governs(txn->project, stage) ? "comment" : "terminal");
    }
    forge_add(txn, facts);
}

/* The FACTS of words/comment.h for a row of the outbox, with two more keys: "offer"?, as by comment_offer(),
 * and "worthwhile", whether they deserve a comment where there is none yet. The caller owns them. */
static json_t *comment_facts(Engine *engine, const OutboxRow *row) {
    IncidentTxn txn;
    json_t *facts = json_pack("{s:s, s:b}", "project", row->project, "on_issue", text_equal(row->thread, "issue"));
    bool found = txn_load(engine, row->incident, &txn);

    if (found)
        incident_add(&txn, facts);
    json_object_set(facts, "notice", row->notice ?: json_null());
    json_object_set_new(facts, "worthwhile", json_boolean(row->asked || (found && is_worthwhile(&txn, facts))));
    incident_release(&txn.incident);
    return facts;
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
