/* The table of an incident's states and events. */
#include "base/text.h"
#include "store_fixture.h"

static bool is_open(IncidentState state) {
    return state <= INCIDENT_WAITING;
}

/* One bit for each state that some run of events leads to. */
static unsigned reachable_from(IncidentState start) {
    unsigned reached = 1U << start;

    for (unsigned before = 0; before != reached;) {
        before = reached;
        for (IncidentEvent event = 0; event < INCIDENT_EVENT_COUNT; event++)
            if (transition_of(event)->from & reached)
                reached |= 1U << transition_of(event)->to;
    }
    return reached;
}

/* The events that can happen in 'from' and lead to 'to', or with -1 anywhere. */
static void assert_events(IncidentState from, int to, const char *expected) {
    SCOPED(strings_release) Strings names = {0};

    for (IncidentEvent event = 0; event < INCIDENT_EVENT_COUNT; event++)
        if (transition_is_allowed(from, event) && (to < 0 || (int) transition_of(event)->to == to))
            strings_add(&names, transition_of(event)->event);
    SCOPED(memory_release) char *actual = strings_join(&names, ", ");
    assert_string_equal(actual, expected);
}

TEST(every_event_has_a_row_and_a_name_of_its_own) {
    for (IncidentEvent event = 0; event < INCIDENT_EVENT_COUNT; event++) {
        assert_non_null(transition_of(event)->event);
        assert_int_not_equal(transition_of(event)->from, 0);
        for (IncidentEvent other = 0; other < event; other++)
            assert_string_not_equal(transition_of(event)->event, transition_of(other)->event);
    }
}

TEST(states_read_back_from_their_names) {
    for (IncidentState state = 0; state < INCIDENT_STATE_COUNT; state++)
        assert_int_equal(incident_state_from_name(incident_state_name(state)), state);
    assert_int_equal(incident_state_from_name("fixed"), -1);
    assert_int_equal(incident_state_from_name(NULL), -1);
}

TEST(every_state_is_reachable_and_none_is_a_dead_end) {
    for (IncidentState state = 0; state < INCIDENT_STATE_COUNT; state++)
        assert_int_equal(reachable_from(state), (1U << INCIDENT_STATE_COUNT) - 1);
}

TEST(only_a_person_or_news_reopens_an_ended_incident) {
    static const char *const exceptions[INCIDENT_STATE_COUNT] = {
        [INCIDENT_VERIFIED] = "reject asked, rollback asked, retry asked, news arrived",
        [INCIDENT_UNFIXED] = "patch submitted, rollback asked, retry asked, news arrived",
        [INCIDENT_INFRA] = "patch submitted, rollback asked, retry asked, news arrived",
        [INCIDENT_REJECTED] = "rollback asked, retry asked",
    };

    for (IncidentState state = 0; state < INCIDENT_STATE_COUNT; state++)
        if (!is_open(state))
            assert_events(state, -1, exceptions[state] ?: "rollback asked, retry asked, news arrived");
}

TEST(only_a_pipeline_that_passed_ends_promoted) {
    for (IncidentState state = 0; state < INCIDENT_STATE_COUNT; state++)
        assert_events(state, INCIDENT_PROMOTED,
                      state == INCIDENT_PROMOTING || state == INCIDENT_WAITING ? "pipeline passed" : "");
}

TEST(every_end_is_noted_and_follows_an_open_state) {
    for (IncidentEvent event = 0; event < INCIDENT_EVENT_COUNT; event++)
        for (IncidentState state = 0; state < INCIDENT_STATE_COUNT; state++)
            if (!is_open(transition_of(event)->to) && transition_is_allowed(state, event))
                assert_true(is_open(state) && !transition_of(event)->quiet);
}

static void each_pair_is_stored_or_fails_the_transaction(void **fixture) {
    Engine *engine = *fixture;

    for (IncidentState state = 0; state < INCIDENT_STATE_COUNT; state++)
        for (IncidentEvent event = 0; event < INCIDENT_EVENT_COUNT; event++) {
            const Transition *transition = transition_of(event);
            bool allowed = transition_is_allowed(state, event);
            int64_t id = store_incident(engine->db, state);
            Error cause = {0};
            IncidentTxn txn;

            assert_true(txn_begin(engine, id, &txn));
            incident_note(txn.db, &txn.incident, "before");
            incident_set_reason(&txn.incident, "why");
            incident_apply(txn.db, &txn.incident, event);
            assert_int_equal(txn_end(&txn, &cause) >= 0, allowed);

            db_begin(engine->db);
            SCOPED(memory_release) char *noted = xformat("before,%s: why", incident_state_name(transition->to));
            assert_query(engine->db, incident_state_name(allowed ? transition->to : state),
                         "SELECT state FROM incidents WHERE id = ?", DB_INT(id));
            assert_query(engine->db,
                         !allowed            ? "NULL"
                         : transition->quiet ? "before"
                                             : noted,
                         "SELECT group_concat(text) FROM events WHERE incident = ?", DB_INT(id));
            db_rollback(engine->db);
            if (!allowed) {
                assert_contains(cause.message, incident_state_name(state));
                assert_contains(cause.message, transition->event);
            }
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_event_has_a_row_and_a_name_of_its_own),
        cmocka_unit_test(states_read_back_from_their_names),
        cmocka_unit_test(every_state_is_reachable_and_none_is_a_dead_end),
        cmocka_unit_test(only_a_person_or_news_reopens_an_ended_incident),
        cmocka_unit_test(only_a_pipeline_that_passed_ends_promoted),
        cmocka_unit_test(every_end_is_noted_and_follows_an_open_state),
        store_test(each_pair_is_stored_or_fails_the_transaction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
