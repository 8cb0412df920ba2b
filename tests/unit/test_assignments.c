/* An assignment's states, as the plan of its incident and its workers' calls move them. */
#include "base/quantity.h"
#include "incident/workers/worker_calls.h"
#include "incident/workers/worker_plan.h"
#include "store/hash.h"
#include "store/workers/assignments.h"
#include "store_fixture.h"

#define TOKEN "job_token"
#define FIRST "the first worker's claim"
#define SECOND "the second worker's claim"

/* Says whether a worker waits for the incident's race. */
static bool offer(Engine *engine, int64_t incident) {
    IncidentTxn txn;

    assert_true(txn_begin(engine, incident, &txn));
    bool claimed = worker_plan_offer(&txn);
    assert_ok(txn_end(&txn, &err));
    return claimed;
}

/* Incident 1 with assignment 1, which TOKEN opens. */
static Engine *dispatched(void **state) {
    Engine *engine = *state;

    store_configure(
        engine, STORE_SHOP
        "workers: {url: \"http://127.0.0.1:1\", concurrency: 1, nomad: {address: \"http://127.0.0.1:1\"}}\n");
    assert_false(offer(engine, store_incident(engine->db, INCIDENT_QUEUED)));
    json_decref(dispatch_begin(engine->db, 1, hash_of(TOKEN).hex));
    return engine;
}

static int call_as(Engine *engine, const char *claim, int (*verb)(WorkerCall *call, Error *err), const char *body) {
    SCOPED(json_release) json_t *answer = json_object();
    SCOPED(buffer_release) Buffer text = {0};

    buffer_puts(&text, body);
    WorkerCall call = {
        .engine = engine, .assignment = 1, .token = TOKEN, .claim = claim, .body = &text, .answer = answer};
    return verb(&call, IGNORE_ERROR("the code is checked"));
}

static int claim_as(Engine *engine, const char *claim) {
    return call_as(engine, claim, worker_call_claim, "{\"version\": \"" DARN_VERSION "\", \"node\": \"node\"}");
}

static void pack(Engine *engine, int64_t attempt) {
    SCOPED(json_release) json_t *brief = json_object();

    assignment_pack(engine->db, 1, attempt, brief);
}

#define assert_assignment(engine, expected)                                                                            \
    assert_query((engine)->db, expected, "SELECT state || ' ' || attempt FROM assignments WHERE id = 1")

static void a_new_claim_fences_the_earlier_one_for_good(void **state) {
    Engine *engine = dispatched(state);

    assert_int_equal(call_as(engine, FIRST, worker_call_claim, "{\"version\": \"0\"}"), ATTEMPT_OTHER_VERSION);
    assert_assignment(engine, "open 0");
    assert_int_equal(claim_as(engine, FIRST), 0);
    assert_int_equal(claim_as(engine, FIRST), 0);
    assert_assignment(engine, "claimed 1");
    assert_true(offer(engine, 1));

    assert_int_equal(claim_as(engine, SECOND), 0);
    assert_int_equal(claim_as(engine, FIRST), ATTEMPT_FENCED);
    pack(engine, 1);
    assert_assignment(engine, "claimed 2");
    assert_int_equal(call_as(engine, SECOND, worker_call_tell, "{}"), -EINVAL);
    pack(engine, 2);
    assert_assignment(engine, "working 2");
    assert_int_equal(call_as(engine, SECOND, worker_call_tell, "{}"), 0);
    assert_int_equal(call_as(engine, FIRST, worker_call_tell, "{}"), ATTEMPT_FENCED);
}

static void a_worker_that_gives_up_fences_itself(void **state) {
    Engine *engine = dispatched(state);

    assert_int_equal(claim_as(engine, FIRST), 0);
    pack(engine, 1);
    assert_int_equal(call_as(engine, FIRST, worker_call_tell, "{\"failure\": \"no disk\"}"), 0);
    assert_int_equal(claim_as(engine, FIRST), ATTEMPT_FENCED);
    dispatch_end(engine->db, 1, NULL, "its job died");
    assert_query(engine->db, "the worker gave up: no disk; its job died", "SELECT reason FROM assignments");
    assert_int_equal(claim_as(engine, SECOND), ATTEMPT_UNKNOWN);
}

static void a_token_ends_with_the_next_one_with_time_and_with_its_incident(void **state) {
    Engine *engine = dispatched(state);

    json_decref(dispatch_begin(engine->db, 1, hash_of("another").hex));
    assert_int_equal(claim_as(engine, FIRST), ATTEMPT_UNKNOWN);
    json_decref(dispatch_begin(engine->db, 1, hash_of(TOKEN).hex));
    assert_int_equal(claim_as(engine, FIRST), 0);
    assert_null(dispatch_begin(engine->db, 1, hash_of("too late").hex));

    db_run(engine->db, "UPDATE assignments SET expires = 1");
    assert_int_equal(claim_as(engine, FIRST), ATTEMPT_UNKNOWN);
    db_run(engine->db, "UPDATE assignments SET expires = ?", DB_INT(realtime_usec() + USEC_PER_HOUR));
    db_run(engine->db, "UPDATE incidents SET state = 'repairing'");
    assert_int_equal(claim_as(engine, FIRST), 0);
    db_run(engine->db, "UPDATE incidents SET state = 'rejected'");
    assert_int_equal(claim_as(engine, FIRST), ATTEMPT_UNKNOWN);
}

static void a_delivered_report_outlives_its_job(void **state) {
    Engine *engine = dispatched(state);

    assert_int_equal(claim_as(engine, FIRST), 0);
    assignment_deliver(engine->db, 1);
    assert_int_equal(claim_as(engine, SECOND), ATTEMPT_UNKNOWN);
    dispatch_end(engine->db, 1, NULL, "its job ended");
    assert_assignment(engine, "delivered 1");
    assert_query(engine->db, "over 0", "SELECT state || ' ' || lost FROM dispatches");
}

static void an_offer_waits_for_room_and_three_lost_ones_end_the_incident(void **state) {
    Engine *engine = dispatched(state);

    assert_false(offer(engine, store_incident(engine->db, INCIDENT_QUEUED)));
    assert_query(engine->db, "workers.concurrency (1) is reached", "SELECT reason FROM incidents WHERE id = 2");
    for (int64_t assignment = 1; assignment <= 3; assignment++) {
        assert_query(engine->db, "queued", "SELECT state FROM incidents WHERE id = 1");
        dispatch_end(engine->db, assignment, NULL, "no node");
        assert_false(offer(engine, 1));
    }
    assert_query(engine->db, "infra: 3 dispatches gave no result; the last: no node",
                 "SELECT state || ': ' || reason FROM incidents WHERE id = 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(a_new_claim_fences_the_earlier_one_for_good),
        store_test(a_worker_that_gives_up_fences_itself),
        store_test(a_token_ends_with_the_next_one_with_time_and_with_its_incident),
        store_test(a_delivered_report_outlives_its_job),
        store_test(an_offer_waits_for_room_and_three_lost_ones_end_the_incident),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
