/* Which signals and events open, join and end an incident. */
#include "base/quantity.h"
#include "incident/intake/arrival.h"
#include "incident/intake/triage.h"
#include "store/incident.h"
#include "store_fixture.h"

#define OLD "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define NEW "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
#define FAILED_ON_MAIN                                                                                                 \
    "'kind': 'failure', 'unit': 'job', 'name': 'test', 'sha': '" OLD "', 'origin': 'branch', 'ref': '" STORE_REF "'"
#define FAILED_CI "'ci': {'state': 'failure', 'jobs': [{'id': 1, 'name': 'test'}]}"

static Delivery deliver(Engine *engine, Signal signal) {
    Delivery delivery = {.signal = signal};
    DeliverySink sink = delivery_sink(engine);

    delivery.signal.project = "shop";
    delivery.signal.source = "generic";
    sink.deliver(sink.userdata, &delivery, 1);
    return delivery;
}

static SignalReceipt signal_send(Engine *engine, SignalKind kind, const char *ref, const char *sha) {
    return deliver(engine, (Signal){.kind = kind, .ref = ref, .sha = sha, .log = "output"}).receipt;
}

static SignalReceipt event_send(Engine *engine, const char *text) {
    SCOPED(json_release) json_t *event = json_of(text);

    return deliver(engine, (Signal){.kind = SIGNAL_EVENT, .event = event}).receipt;
}

static void forge_add(Engine *engine) {
    scratch_write("token", "secret-token", strlen("secret-token"));
    store_configure(engine, STORE_SHOP
                    "    forge: {type: github, url: \"https://forge.invalid\", repo: a/shop, token_file: token}\n");
}

/* Applies what triage would find of pull 7, whose head has been 'sha' since that second. 'more' starts with a comma. */
static SignalReceipt pull_find(Engine *engine, const char *origin, const char *sha, int second, const char *event_text,
                               const char *more) {
    SCOPED(memory_release)
    char *text =
        xformat("{'ref': 'refs/pull/7/head', 'sha': '%s', 'pull': {'number': 7, 'state': 'open', 'origin': '%s',"
                " 'head_sha': '%s', 'updated': %d000000}%s}",
                sha, origin, sha, second, more);
    SCOPED(json_release) json_t *event = json_of(event_text), *finding = json_of(text);
    SCOPED(arrival_release)
    Arrival arrival = {
        .engine = engine, .project = engine_project(engine, "shop"), .source = "github", .event = event_read(event)};

    db_begin(engine->db);
    assert_ok(arrival_apply(&arrival, finding, &err));
    assert_ok(db_commit(engine->db, &err));
    return signal_receipt(arrival.result, arrival.incident, arrival.reason);
}

#define assert_receipt(receipt, expected_result, expected_incident, part)                                              \
    do {                                                                                                               \
        SignalReceipt receipt_ = (receipt);                                                                            \
        assert_contains(receipt_.reason, part);                                                                        \
        assert_int_equal(receipt_.result, expected_result);                                                            \
        assert_int_equal(receipt_.incident, expected_incident);                                                        \
    } while (0)

static void a_commit_has_one_incident_for_each_ref(void **state) {
    Engine *engine = *state;

    assert_receipt(signal_send(engine, SIGNAL_SUCCESS, STORE_REF, OLD), INTAKE_IGNORED, 0, "passed");
    assert_receipt(signal_send(engine, SIGNAL_FAILURE, STORE_REF, OLD), INTAKE_STORED, 1, "");
    assert_receipt(signal_send(engine, SIGNAL_FAILURE, STORE_REF, OLD), INTAKE_DUPLICATE, 1, "");
    assert_receipt(signal_send(engine, SIGNAL_FAILURE, "refs/heads/topic", OLD), INTAKE_STORED, 2, "");
    assert_query(engine->db, "branch,pull_request", "SELECT group_concat(pipeline) FROM incidents");
    assert_query(engine->db, "1,2", "SELECT group_concat(incident) FROM signals WHERE log IS NOT NULL");
}

static void only_a_check_reopens_a_commit_that_passed(void **state) {
    Engine *engine = *state;

    assert_receipt(signal_send(engine, SIGNAL_CHECK, STORE_REF, OLD), INTAKE_STORED, 1, "");
    db_run(engine->db, "UPDATE incidents SET state = 'unfixed'");
    assert_receipt(signal_send(engine, SIGNAL_CHECK, STORE_REF, OLD), INTAKE_DUPLICATE, 1, "");
    db_run(engine->db, "UPDATE incidents SET state = 'not-reproduced'");
    assert_receipt(signal_send(engine, SIGNAL_FAILURE, STORE_REF, OLD), INTAKE_DUPLICATE, 1, "");
    assert_receipt(signal_send(engine, SIGNAL_CHECK, STORE_REF, OLD), INTAKE_STORED, 1, "");
    assert_query(engine->db, "queued", "SELECT state FROM incidents");
}

static void a_full_queue_refuses_only_new_incidents(void **state) {
    Engine *engine = *state;

    assert_receipt(signal_send(engine, SIGNAL_FAILURE, STORE_REF, OLD), INTAKE_STORED, 1, "");
    db_begin(engine->db);
    for (int open = 1; open < OPEN_INCIDENT_LIMIT; open++)
        (void) store_incident(engine->db, INCIDENT_WAITING);
    assert_ok(db_commit(engine->db, &err));

    assert_int_equal(deliver(engine, (Signal){.kind = SIGNAL_FAILURE, .ref = STORE_REF, .sha = NEW}).failure.code,
                     -EBUSY);
    assert_query(engine->db, "1", "SELECT count(*) FROM signals");
    assert_receipt(signal_send(engine, SIGNAL_FAILURE, STORE_REF, OLD), INTAKE_DUPLICATE, 1, "");
    db_run(engine->db, "UPDATE incidents SET state = 'promoted' WHERE id = 2");
    assert_receipt(signal_send(engine, SIGNAL_FAILURE, STORE_REF, NEW), INTAKE_STORED, OPEN_INCIDENT_LIMIT + 1, "");
}

static void an_event_is_stored_once(void **state) {
    Engine *engine = *state;

    assert_receipt(event_send(engine, "{'key': 'one', " FAILED_ON_MAIN "}"), INTAKE_STORED, 1, "");
    assert_receipt(event_send(engine, "{'key': 'one', " FAILED_ON_MAIN "}"), INTAKE_DUPLICATE, 1, "");
    forge_add(engine);
    assert_receipt(event_send(engine, "{'kind': 'comment', 'key': 'hook', 'pull': 7, 'comment': {'id': 5}}"),
                   INTAKE_STORED, 0, "");
    assert_receipt(event_send(engine, "{'kind': 'comment', 'key': 'poll', 'pull': 7, 'comment': {'id': 5}}"),
                   INTAKE_DUPLICATE, 0, "");
    assert_query(engine->db, "one stored,comment:5 pending",
                 "SELECT group_concat(key || ' ' || coalesce(result, 'pending')) FROM inbox");
}

static void a_later_attempt_that_passed_wins_in_either_order(void **state) {
    Engine *engine = *state;

    assert_receipt(event_send(engine, "{'run': 9, 'attempt': 2, " FAILED_ON_MAIN "}"), INTAKE_STORED, 1, "");
    assert_receipt(event_send(engine, "{'kind': 'success', 'unit': 'run', 'run': 9, 'attempt': 1, 'sha': '" OLD "'}"),
                   INTAKE_IGNORED, 0, "another part of CI has failed");
    assert_receipt(event_send(engine, "{'kind': 'success', 'unit': 'run', 'run': 9, 'attempt': 3, 'sha': '" OLD "'}"),
                   INTAKE_STORED, 1, "");
    assert_receipt(event_send(engine, "{'run': 9, 'attempt': 1, " FAILED_ON_MAIN "}"), INTAKE_IGNORED, 0,
                   "the latest attempt of CI passed");
    assert_query(engine->db, "superseded", "SELECT group_concat(state) FROM incidents");
}

static void a_commit_that_turns_out_to_be_a_forks_is_dropped(void **state) {
    Engine *engine = *state;

    assert_receipt(event_send(engine, "{'kind': 'failure', 'origin': 'unknown', 'sha': '" OLD "'}"), INTAKE_STORED, 1,
                   "");
    assert_receipt(event_send(engine, "{'kind': 'failure', 'origin': 'fork', 'sha': '" OLD "'}"), INTAKE_IGNORED, 1,
                   "from a fork");
    assert_query(engine->db, "superseded", "SELECT group_concat(state) FROM incidents");
}

static void a_forks_commit_runs_only_once_a_writer_has_seen_it(void **state) {
    static const char failure[] = "{'kind': 'failure'}", label[] = "{'kind': 'pull', 'action': 'labeled'}";
    Engine *engine = *state;

    forge_add(engine);
    assert_receipt(pull_find(engine, "fork", OLD, 10, failure, ", " FAILED_CI), INTAKE_IGNORED, 0, "a writer can ask");
    assert_receipt(pull_find(engine, "fork", OLD, 10, label, ", 'can_write': false, 'asked': 20000000, " FAILED_CI),
                   INTAKE_IGNORED, 0, "a writer can ask");
    assert_receipt(pull_find(engine, "fork", OLD, 10, label, ", 'can_write': true, 'asked': 20000000, " FAILED_CI),
                   INTAKE_STORED, 1, "opened");

    /* The request holds for that commit alone, and one from the very second of a push may have come before it. */
    assert_receipt(pull_find(engine, "fork", NEW, 30, label, ", 'can_write': true, 'asked': 30000000, " FAILED_CI),
                   INTAKE_IGNORED, 0, "an earlier commit");
    assert_receipt(pull_find(engine, "fork", NEW, 30, failure, ", " FAILED_CI), INTAKE_IGNORED, 0, "a writer can ask");
    assert_receipt(pull_find(engine, "fork", NEW, 30, label, ", 'can_write': true, 'asked': 31000000, " FAILED_CI),
                   INTAKE_STORED, 2, "opened");
}

static void a_newer_head_ends_the_incident_unless_the_news_is_old(void **state) {
    static const char update[] = "{'kind': 'pull', 'action': 'updated'}";
    Engine *engine = *state;

    forge_add(engine);
    assert_receipt(pull_find(engine, "branch", OLD, 20, "{'kind': 'failure'}", ", " FAILED_CI), INTAKE_STORED, 1,
                   "opened");
    assert_receipt(pull_find(engine, "branch", NEW, 10, update, ""), INTAKE_IGNORED, 0, "nothing has failed");
    assert_query(engine->db, "queued", "SELECT state FROM incidents");
    assert_receipt(pull_find(engine, "branch", NEW, 30, update, ""), INTAKE_STORED, 1, "moved on");
    assert_query(engine->db, "superseded: pull 7 has a newer head, bbbbbbbbbbbb",
                 "SELECT state || ': ' || reason FROM incidents");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(a_commit_has_one_incident_for_each_ref),
        store_test(only_a_check_reopens_a_commit_that_passed),
        store_test(a_full_queue_refuses_only_new_incidents),
        store_test(an_event_is_stored_once),
        store_test(a_later_attempt_that_passed_wins_in_either_order),
        store_test(a_commit_that_turns_out_to_be_a_forks_is_dropped),
        store_test(a_forks_commit_runs_only_once_a_writer_has_seen_it),
        store_test(a_newer_head_ends_the_incident_unless_the_news_is_old),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
