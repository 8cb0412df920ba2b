/* The database, and the rules that its queries hold for candidates and steps. */
#include "base/quantity.h"
#include "store/lifecycle/permits.h"
#include "store/lifecycle/steps.h"
#include "store/schema.h"
#include "store_fixture.h"

static Db *db_of(void **fixture) {
    return ((Engine *) *fixture)->db;
}

static Incident incident_new(Db *db) {
    Incident incident;

    assert_true(incident_load(db, store_incident(db, INCIDENT_PROMOTING), &incident));
    return incident;
}

static void a_new_database_gets_every_migration_and_opens_again(void **fixture) {
    Engine *engine = *fixture;

    store_incident(engine->db, INCIDENT_QUEUED);
    db_release(&engine->db);
    assert_ok(db_open(DB_FILE, &engine->db, &err));
    assert_int_equal(db_number(engine->db, "PRAGMA user_version"), schema_migration_count);
    assert_int_equal(db_number(engine->db, "PRAGMA application_id"), SCHEMA_APPLICATION_ID);
    assert_query(engine->db, "queued", "SELECT group_concat(state) FROM incidents");
}

static void a_newer_format_is_refused(void **fixture) {
    Engine *engine = *fixture;
    Error err = {0};

    db_run(engine->db, "PRAGMA user_version = 1000");
    db_release(&engine->db);
    assert_true(db_open(DB_FILE, &engine->db, &err) < 0);
    assert_contains(err.message, "from a newer darn");
}

static void the_first_failure_sticks_until_the_next_transaction(void **fixture) {
    Db *db = db_of(fixture);
    Error cause = {0};

    db_begin(db);
    pauses_add(db, "before", "ann");
    db_run(db, "INSERT INTO pauses VALUES ('broken', NULL)");
    pauses_add(db, "after", "ann");
    assert_null(pauses_person(db, "before"));
    db_refuse(db, "a later cause");
    assert_true(db_commit(db, &cause) < 0);
    assert_contains(cause.message, "NOT NULL");

    db_begin(db);
    pauses_add(db, "next", "ann");
    assert_ok(db_commit(db, &err));
    assert_query(db, "next", "SELECT group_concat(project) FROM pauses");
}

static void a_reason_is_cut_between_characters_and_saved_once(void **fixture) {
    Db *db = db_of(fixture);
    SCOPED(incident_release) Incident incident = incident_new(db), again = {0};

    assert_false(incident_save(db, &incident));
    incident_set_reason(&incident, "%1022s\u00e9", "");
    assert_int_equal(strlen(incident.now.reason), 1022);
    assert_true(incident_save(db, &incident));
    assert_true(incident_load(db, incident.id, &again));
    incident_set_reason(&again, "%1022s\u00e9", "");
    assert_false(incident_save(db, &again));
}

static void fixes_are_scheduled_before_races_and_then_by_age(void **fixture) {
    static const IncidentState states[] = {INCIDENT_QUEUED, INCIDENT_WAITING, INCIDENT_PROMOTED, INCIDENT_REPAIRING,
                                           INCIDENT_PROMOTING};
    Db *db = db_of(fixture);

    for (size_t i = 0; i < COUNT_OF(states); i++)
        store_incident(db, states[i]);
    SCOPED(json_release) json_t *open = incidents_open(db);
    assert_json(open, "[{'id': 2, 'state': 'waiting'}, {'id': 5, 'state': 'promoting'}, {'id': 1, 'state': 'queued'},"
                      " {'id': 4, 'state': 'repairing'}]");
}

/* Makes the best candidate the current one. "" stands for none. */
static void assert_best(Db *db, Incident *incident, const char *fixer) {
    SCOPED(stored_candidate_release) StoredCandidate best = candidate_best(db, incident);

    assert_string_equal(best.fixer, fixer);
    incident->now.candidate = best.id;
}

static void candidates_come_by_rank_unless_spent_or_rejected(void **fixture) {
    Db *db = db_of(fixture);
    SCOPED(incident_release) Incident incident = incident_new(db), other = incident_new(db);
    SCOPED(json_release)
    json_t *race = json_of("{'candidates': [{'fixer': 'failed', 'verdict': 'failed', 'digest': 'f', 'commit': 'c'},"
                           " {'fixer': 'third', 'verdict': 'passed', 'rank': 3, 'digest': 'b', 'commit': 'c'},"
                           " {'fixer': 'twin', 'verdict': 'passed', 'rank': 2, 'digest': 'a', 'commit': 'c'},"
                           " {'fixer': 'first', 'verdict': 'passed', 'rank': 1, 'digest': 'a', 'commit': 'c'}]}");
    SCOPED(json_release)
    json_t *late =
        json_of("{'candidates': [{'fixer': 'ann@1', 'verdict': 'passed', 'rank': 1, 'digest': 's', 'commit': 'c'}]}");

    candidates_store(db, &incident, race);
    candidates_append(db, &incident, "ann@1", late);
    assert_best(db, &incident, "first");
    candidate_spend(db, &incident, "it failed");
    assert_best(db, &incident, "third");
    candidate_reject(db, &incident);
    assert_best(db, &incident, "ann@1");
    incident.now.race++;
    assert_best(db, &incident, "");

    /* Spending holds for one race, and a rejection for the whole project. */
    candidates_store(db, &other, race);
    assert_best(db, &other, "first");
    candidate_spend(db, &other, "it failed");
    assert_best(db, &other, "");
}

static Step step_new(Db *db, const Incident *incident, const char *target) {
    SCOPED(json_release) json_t *options = json_of("{'name': 'staging', 'type': 'release'}");
    StoredCandidate candidate = {.fixer = "lint", .digest = "d", .base = "b", .head = "h"};

    return step_insert(db, incident, &candidate, target, options);
}

static void assert_steps(Db *db, const char *states) {
    assert_query(db, states, "SELECT group_concat(state, ' ') FROM (SELECT state FROM steps ORDER BY id)");
}

static void an_undo_takes_along_only_the_steps_that_its_step_covers(void **fixture) {
    Db *db = db_of(fixture);
    SCOPED(incident_release) Incident older = incident_new(db), incident = incident_new(db);
    SCOPED(step_release)
    Step theirs = step_new(db, &older, "/srv"), first = step_new(db, &incident, "/srv"),
         elsewhere = step_new(db, &incident, "/other"), second = step_new(db, &incident, "/srv");

    step_set_passed(db, &theirs, true, "");
    step_set_passed(db, &first, true, "");
    step_set_passed(db, &elsewhere, true, "");
    step_set_passed(db, &second, true, "");
    assert_steps(db, "passed covered passed passed");
    assert_int_equal(step_successor(db, &theirs), incident.id);
    assert_int_equal(step_successor(db, &first), 0);

    step_set_undone(db, &second);
    assert_steps(db, "passed undone passed undone");
    assert_int_equal(step_successor(db, &theirs), 0);
}

static void nothing_beneath_a_stuck_step_is_undone(void **fixture) {
    Db *db = db_of(fixture);
    SCOPED(incident_release) Incident incident = incident_new(db);
    SCOPED(step_release)
    Step elsewhere = step_new(db, &incident, "/other"), beneath = step_new(db, &incident, "/srv"),
         top = step_new(db, &incident, "/srv");

    step_set_passed(db, &elsewhere, false, "");
    step_set_passed(db, &beneath, false, "");
    step_set_state(db, top.id, STEP_STUCK, "busy");
    SCOPED(step_release) Step next = step_next_to_undo(db, incident.id);
    assert_int_equal(next.id, elsewhere.id);
}

static void only_a_step_under_way_leases_its_target(void **fixture) {
    Db *db = db_of(fixture);
    SCOPED(incident_release) Incident incident = incident_new(db);
    SCOPED(step_release) Step step = step_new(db, &incident, "/srv");

    for (StepState state = STEP_LEFT; state <= STEP_COVERED; state++) {
        bool leases = state == STEP_APPLYING || state == STEP_FAILED || state == STEP_UNDOING;
        step_set_state(db, step.id, state, NULL);
        assert_int_equal(target_lessee(db, "/srv", incident.id + 1), leases ? incident.id : 0);
        assert_int_equal(target_lessee(db, "/srv", incident.id), 0);
        assert_true(steps_have(db, incident.id, STEP_SET(state)));
        assert_false(steps_have(db, incident.id, ~STEP_SET(state)));
    }
}

static void a_daily_cap_counts_each_incident_once_for_24_hours(void **fixture) {
    Db *db = db_of(fixture);
    SCOPED(incident_release) Incident first = incident_new(db), second = incident_new(db);

    cap_spend(db, &first, CAP_PROMOTIONS);
    cap_spend(db, &first, CAP_PROMOTIONS);
    assert_int_equal(cap_full_until(db, &first, CAP_PROMOTIONS, 1), 0);
    assert_int_equal(cap_full_until(db, &second, CAP_PROMOTIONS, 2), 0);
    assert_int_equal(cap_full_until(db, &second, CAP_INCIDENTS, 1), 0);
    assert_int_equal(cap_full_until(db, &second, CAP_PROMOTIONS, 1),
                     db_number(db, "SELECT time FROM spending") + USEC_PER_DAY);
    db_run(db, "UPDATE spending SET time = time - ?", DB_INT(USEC_PER_DAY));
    assert_int_equal(cap_full_until(db, &second, CAP_PROMOTIONS, 1), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(a_new_database_gets_every_migration_and_opens_again),
        store_test(a_newer_format_is_refused),
        store_test(the_first_failure_sticks_until_the_next_transaction),
        store_test(a_reason_is_cut_between_characters_and_saved_once),
        store_test(fixes_are_scheduled_before_races_and_then_by_age),
        store_test(candidates_come_by_rank_unless_spent_or_rejected),
        store_test(an_undo_takes_along_only_the_steps_that_its_step_covers),
        store_test(nothing_beneath_a_stuck_step_is_undone),
        store_test(only_a_step_under_way_leases_its_target),
        store_test(a_daily_cap_counts_each_incident_once_for_24_hours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
