/* The rules of daemon/store/records. */
#include "store_fixture.h"
#include "unit.h"

#include "base/quantity.h"
#include "base/text.h"
#include "store/records/audit.h"
#include "store/records/credentials.h"
#include "store/records/model_costs.h"
#include "store/records/notifications.h"
#include "store/records/outbox.h"
#include "store/records/profile_usage.h"
#include "store/records/recall.h"
#include "store/records/retention.h"
#include "store/records/views.h"

static Db *db;

/* Each test runs inside one transaction. */
static int records_enter(void **state) {
    int r = store_enter(state);

    db = ((Engine *) *state)->db;
    db_begin(db);
    return r;
}

/* A failed statement gives no rows, which must not pass for an empty answer. */
static int records_leave(void **state) {
    assert_ok(db_commit(db, &err));
    return store_leave(state);
}

#define records_test(test) cmocka_unit_test_setup_teardown(test, records_enter, records_leave)

/* Compares a result, and frees it. */
static void assert_gives(json_t *result, const char *expected) {
    SCOPED(json_release) json_t *owned = result ?: json_null();
    assert_json(owned, expected);
}

/* One key of each of the rows, which it frees. */
static json_t *column_of(json_t *rows, const char *key) {
    json_t *values = json_array();

    FOR_EACH_ITEM (row, rows)
        json_array_append(values, json_object_get(row, key));
    json_decref(rows);
    return values;
}

/* Ids count from 1. Its commit is "cID". */
static int64_t incident_row(const char *project, const char *ref, const char *state, uint64_t updated) {
    return db_number(
        db,
        "INSERT INTO incidents (project, ref, sha, identity, base, source, pipeline, created, updated, state)"
        " SELECT ?1, ?2, sha, sha, sha, 'generic', 'branch', ?4, ?4, ?3"
        " FROM (SELECT 'c' || (coalesce(max(id), 0) + 1) AS sha FROM incidents) RETURNING id",
        DB_TEXT(project), DB_TEXT(ref), DB_TEXT(state), DB_INT(updated));
}

static Incident incident_new(const char *ref) {
    Incident incident;

    assert_true(incident_load(db, incident_row("shop", ref, "repairing", realtime_usec()), &incident));
    return incident;
}

static Hash token_new(const char *name, uint64_t lifetime_usec) {
    SCOPED(json_release) json_t *roles = json_of("{'shop': 'viewer'}"), *token = NULL;

    assert_ok(token_create(db, name, roles, "ann", lifetime_usec, &token, &err));
    return hash_of(json_get_label(token, "token"));
}

static Hash secret_take(char *secret) {
    SCOPED(memory_release) char *owned = secret;
    return hash_of(owned);
}

static bool is_known(Holder holder) {
    bool known = holder.row != NULL;

    holder_release(&holder);
    return known;
}

TEST(a_token_works_until_it_expires_and_keeps_its_name) {
    Hash brief = token_new("brief", USEC_PER_HOUR), lasting = token_new("lasting", 0), wrong = hash_of("darn_0");
    SCOPED(holder_release) Holder holder = holder_of_token(db, NULL, &brief);
    Error err = {0};

    assert_string_equal(holder.name, "token:brief");
    assert_json(holder.roles, "{'shop': 'viewer'}");
    assert_false(is_known(holder_of_token(db, NULL, &wrong)));
    db_run(db, "UPDATE tokens SET expires = expires - ?", DB_INT(USEC_PER_HOUR));
    assert_false(is_known(holder_of_token(db, NULL, &brief)));
    assert_true(is_known(holder_of_token(db, NULL, &lasting)));
    assert_int_equal(token_create(db, "brief", holder.roles, "ann", 0, &(json_t *){NULL}, &err), -EALREADY);
}

TEST(a_session_ends_with_its_token) {
    Hash token = token_new("ci", USEC_PER_HOUR);
    SCOPED(holder_release) Holder holder = holder_of_token(db, NULL, &token);
    Hash session = secret_take(session_open(db, &holder, realtime_usec() + USEC_PER_DAY));
    Hash expired = secret_take(session_open(db, &holder, realtime_usec()));
    SCOPED(holder_release) Holder visitor = holder_of_session(db, NULL, &session);

    assert_string_equal(visitor.name, "token:ci");
    assert_int_equal(visitor.expires, holder.expires);
    assert_false(is_known(holder_of_session(db, NULL, &expired)));
    assert_true(token_revoke(db, "ci"));
    assert_false(is_known(holder_of_session(db, NULL, &session)));
    assert_false(token_revoke(db, "ci"));
}

TEST(a_holder_keeps_only_the_newest_hundred_sessions) {
    Hash token = token_new("ci", 0), sessions[101];
    SCOPED(holder_release) Holder holder = holder_of_token(db, NULL, &token);

    for (size_t i = 0; i < COUNT_OF(sessions); i++)
        sessions[i] = secret_take(session_open(db, &holder, realtime_usec() + USEC_PER_DAY));
    assert_false(is_known(holder_of_session(db, NULL, &sessions[0])));
    assert_true(is_known(holder_of_session(db, NULL, &sessions[1])));
}

TEST(a_link_works_once_and_its_session_follows_the_configuration) {
    SCOPED(json_release) json_t *peer = json_of("{'name': 'ann', 'uid': 61234, 'groups': []}");
    SCOPED(json_release) json_t *with = json_of("{'access': {'users': {'ann': {'shop': 'approver'}}}}");
    SCOPED(json_release) json_t *without = json_of("{'access': {'users': {}}}");
    Hash link = secret_take(link_create(db, peer, realtime_usec() + USEC_PER_HOUR));
    Hash expired = secret_take(link_create(db, peer, realtime_usec()));

    assert_false(is_known(holder_of_link(db, with, &expired)));
    assert_false(is_known(holder_of_session(db, with, &link)));
    SCOPED(holder_release) Holder holder = holder_of_link(db, with, &link);
    assert_json(holder.roles, "{'shop': 'approver'}");
    assert_false(is_known(holder_of_link(db, with, &link)));

    Hash session = secret_take(session_open(db, &holder, realtime_usec() + USEC_PER_HOUR));
    assert_true(is_known(holder_of_session(db, with, &session)));
    assert_false(is_known(holder_of_session(db, without, &session)));
}

static void assert_refused_as_append_only(void) {
    Error err = {0};

    assert_true(db_commit(db, &err) < 0);
    assert_contains(err.message, "append-only");
    db_begin(db);
}

TEST(the_audit_log_refuses_every_change) {
    audit_record(db, &(AuditEntry){"ann", "cli", "pause", .project = "shop"});
    assert_ok(db_commit(db, &err));
    db_begin(db);
    db_run(db, "UPDATE audit SET actor = 'bob'");
    assert_refused_as_append_only();
    db_run(db, "DELETE FROM audit");
    assert_refused_as_append_only();
    db_run(
        db,
        "REPLACE INTO audit SELECT id, time, 'bob', via, action, project, incident, stage, digest, detail FROM audit");
    assert_refused_as_append_only();
    assert_gives(column_of(audit_list(db, NULL, 0, INT64_MAX, 10, true), "actor"), "['ann']");
}

TEST(the_audit_log_shows_each_reader_their_part) {
    SCOPED(json_release) json_t *shop = json_of("['shop']");

    audit_record(db, &(AuditEntry){"ann", "cli", "approve", "shop", .incident = 7});
    audit_record(db, &(AuditEntry){"ann", "cli", "reject", "blog", .incident = 8});
    audit_record(db, &(AuditEntry){"ann", "cli", .action = "token-create"});
    audit_record(db, &(AuditEntry){"ann", "console", .action = "login"});
    assert_gives(column_of(audit_list(db, NULL, 0, INT64_MAX, 10, true), "id"), "[4, 3, 2, 1]");
    assert_gives(column_of(audit_list(db, NULL, 0, 4, 2, true), "id"), "[3, 2]");
    assert_gives(column_of(audit_list(db, NULL, 0, INT64_MAX, 10, false), "id"), "[2, 1]");
    assert_gives(column_of(audit_list(db, shop, 0, INT64_MAX, 10, true), "id"), "[1]");
    assert_gives(column_of(audit_list(db, NULL, 8, INT64_MAX, 10, false), "id"), "[2]");
    assert_gives(audit_list(db, shop, 8, INT64_MAX, 10, false), "[]");
}

static const Retention retention = {.incidents_usec = 30 * USEC_PER_DAY, .logs_usec = USEC_PER_DAY};

static void step_row(int64_t incident, const char *target, const char *state) {
    db_run(db,
           "INSERT INTO steps (incident, time, stage, target, options_json, fixer, digest, base, head, state, race)"
           " VALUES (?, 1, 'dev', ?, '{}', 'lint', 'd', 'b', 'h', ?, 1)",
           DB_INT(incident), DB_TEXT(target), DB_TEXT(state));
}

TEST(retention_keeps_what_is_open_live_newest_or_needs_a_person) {
    incident_row("shop", "main", "unfixed", 1);
    step_row(incident_row("shop", "main", "promoted", 1), "/srv", "passed");
    step_row(incident_row("shop", "main", "promoted", 1), "/srv", "covered");
    step_row(incident_row("shop", "main", "promoted", 1), "/srv", "passed");
    incident_row("shop", "main", "waiting", 1);
    incident_row("shop", "main", "needs-human", 1);
    incident_row("shop", "main", "unfixed", realtime_usec());
    incident_row("shop", "main", "unfixed", 1);

    assert_true(retention_expire(db, retention));
    assert_gives(column_of(view_incidents(db, NULL, NULL, INT64_MAX, 10), "id"), "[8, 7, 6, 5, 4, 3]");
    SCOPED(json_release) json_t *kept = retention_kept(db, retention);
    SCOPED(strings_release) Strings logs = {0};
    strings_split(&logs, json_get_label(kept, "logs"), strlen(json_get_label(kept, "logs")), ',');
    strings_sort(&logs);
    assert_gives(json_from_strings(&logs), "['5', '6', '7']");
}

TEST(retention_works_in_batches) {
    for (int i = 0; i < 503; i++)
        incident_row("shop", "main", "unfixed", 1);
    assert_false(retention_expire(db, retention));
    assert_int_equal(view_incident_count(db), 3);
    assert_true(retention_expire(db, retention));
    assert_int_equal(view_incident_count(db), 1);
}

TEST(a_report_counts_what_ended_in_its_period_and_all_that_is_left) {
    const Period period = {100, 200};
    SCOPED(json_release) json_t *blog = json_of("['blog']");

    incident_row("shop", "main", "promoted", 99);
    incident_row("shop", "main", "promoted", 100);
    incident_row("shop", "main", "promoted", 200);
    incident_row("shop", "main", "needs-human", 1);
    incident_row("shop", "main", "waiting", 1);
    incident_row("shop", "main", "superseded", 150);
    incident_row("blog", "main", "flaky", 150);
    for (int i = 0; i <= REPORT_LIST_LIMIT; i++)
        incident_row("shop", "main", "verified", 199);

    SCOPED(json_release) json_t *all = report_read(db, period, NULL), *own = report_read(db, period, blog);
    assert_json(json_object_get(all, "counts"), "{'needs_human': 1, 'waiting': 1, 'working': 0, 'fixed': 51,"
                                                " 'promoted': 1, 'rolled_back': 0, 'unfixed': 1, 'other': 1}");
    assert_json(json_object_get(all, "promoted"), "[2]");
    assert_int_equal(json_array_size(json_object_get(all, "fixed")), REPORT_LIST_LIMIT);
    assert_json(json_array_get(json_object_get(all, "fixed"), 0), "9");
    assert_json(json_object_get(own, "by_project"), "[{'project': 'blog', 'outcomes': {'flaky': 1}}]");
    assert_json(json_object_get(own, "needs_human"), "[]");
}

static bool is_exhausted(const json_t *profile) {
    SCOPED(memory_release) char *reason = profile_exhaustion(db, profile);
    return reason != NULL;
}

TEST(a_profiles_budget_counts_both_sources_and_starts_afresh_each_day) {
    SCOPED(json_release) json_t *profile = json_of("{'name': 'bot', 'daily': {'cpu': 100}}");
    SCOPED(json_release) json_t *unlimited = json_of("{'name': 'bot'}");

    profile_charge(db, "bot", &(ProfileCharge){.cpu_usec = 60, .submissions = 1});
    profile_charge(db, "bot" PROFILE_BOUND_ROWS, &(ProfileCharge){.cpu_usec = 39});
    profile_charge(db, "other", &(ProfileCharge){.cpu_usec = 1000});
    assert_false(is_exhausted(profile));
    profile_charge(db, "bot", &(ProfileCharge){.cpu_usec = 1, .submissions = 1});
    assert_true(is_exhausted(profile));
    assert_false(is_exhausted(unlimited));
    assert_int_equal(profile_cpu_charged_here(db, "bot"), 61);
    assert_int_equal(profile_submissions_today(db, "bot"), 2);

    db_run(db, "UPDATE profile_usage SET day = day - 1");
    assert_false(is_exhausted(profile));
    assert_int_equal(profile_submissions_today(db, "bot"), 0);
    for (int i = 0; i < 2; i++)
        profile_charge(db, "bot", &(ProfileCharge){.cpu_usec = PROFILE_CHARGE_LIMIT});
    assert_int_equal(profile_cpu_charged_here(db, "bot"), PROFILE_CHARGE_LIMIT);
}

static void model_event(void (*store)(Db *, const Incident *, const json_t *), const Incident *incident,
                        const char *text) {
    SCOPED(json_release) json_t *event = json_of(text);
    store(db, incident, event);
}

TEST(a_models_costs_add_up_by_the_day_and_along_a_chain_of_incidents) {
    SCOPED(incident_release)
    Incident parent = incident_new("main"), child = incident_new("main"), other = incident_new("main");

    db_run(db, "UPDATE incidents SET parent = ? WHERE id = ?", DB_INT(parent.id), DB_INT(child.id));
    model_event(model_costs_spend, &parent, "{'model': 'm', 'tokens': 1, 'micros': 5, 'turns': 1}");
    db_run(db, "UPDATE charges SET time = time - ?", DB_INT(USEC_PER_DAY));
    model_event(model_costs_spend, &child, "{'model': 'm', 'tokens': 10, 'micros': -5, 'turns': 1}");
    model_event(model_costs_spend, &other, "{'model': 'm', 'tokens': 100, 'micros': 9000000000000000000}");
    assert_gives(model_costs_models(db, child.id),
                 "{'m': {'spent_today': {'tokens': 110, 'micros': 1000000000000, 'turns': 1}, 'breaker': null,"
                 " 'spent_incident': {'tokens': 11, 'micros': 5, 'turns': 2}}}");
}

static json_t *breaker_of(const char *model) {
    SCOPED(json_release) json_t *models = model_costs_models(db, 0);
    return json_incref(json_object_get(json_object_get(models, model), "breaker"));
}

TEST(a_breaker_raises_one_alert_until_the_model_answers_after_its_hour) {
    SCOPED(incident_release) Incident incident = incident_new("main");

    model_event(model_costs_trip, &incident, "{'model': 'm', 'reason': 'down'}");
    model_event(model_costs_trip, &incident, "{'model': 'm', 'reason': 'still down'}");
    model_event(model_costs_spend, &incident, "{'model': 'm', 'tokens': 1}");
    assert_gives(breaker_of("m"), "'still down'");
    assert_gives(column_of(view_alerts(db), "id"), "[1]");

    db_run(db, "UPDATE alerts SET until = until - ?", DB_INT(USEC_PER_HOUR));
    assert_gives(breaker_of("m"), "null");
    model_event(model_costs_spend, &incident, "{'model': 'm', 'tokens': 0}");
    assert_gives(column_of(view_alerts(db), "until"), "[null]");
    model_event(model_costs_spend, &incident, "{'model': 'm', 'tokens': 1}");
    assert_gives(view_alerts(db), "[]");

    model_event(model_costs_trip, &incident, "{'model': 'm', 'reason': 'down again'}");
    assert_int_equal(model_costs_resume(db), 1);
    assert_gives(breaker_of("m"), "null");
}

TEST(a_signal_makes_no_green_of_a_commit_that_is_known_to_fail) {
    SCOPED(incident_release) Incident failed = incident_new("main"), incident = incident_new("topic");
    SCOPED(json_release) json_t *failure = json_of("{'fingerprint': 'f'}");

    recall_store_failure(db, failed.id, failure, true);
    recall_green(db, "shop", "topic", NULL, "own", "signal");
    recall_green(db, "shop", "topic", NULL, incident.sha, "signal");
    recall_green(db, "shop", "main", NULL, failed.sha, "signal");
    recall_green(db, "shop", "elsewhere", NULL, "unrelated", "check");
    assert_gives(recall_greens(db, &incident, "main"), "['own']");
    recall_green(db, "shop", "main", NULL, failed.sha, "check");
    recall_green(db, "shop", "main", NULL, failed.sha, "signal");
    assert_gives(recall_greens(db, &incident, "main"), "['own', 'c1']");
}

/* An incident that was mended by the patch 'digest', whose commit has the same name. */
static int64_t fix_row(const char *ref, bool trusted, const char *fixer, const char *digest) {
    SCOPED(json_release) json_t *failure = json_of("{'fingerprint': 'f'}");
    int64_t id = incident_row("shop", ref, "verified", 1);

    db_run(db,
           "INSERT INTO candidates (incident, race, fixer, verdict, reason, flags_json, files_json, digest, added,"
           " removed, base, head, verified, patch, makers_json) VALUES (?1, 1, ?2, 'passed', '', '[]', '[]', ?3, 1, 1, "
           "'b', ?3, 1, 'p', '[]')",
           DB_INT(id), DB_TEXT(fixer), DB_TEXT(digest));
    db_run(db, "UPDATE incidents SET candidate = last_insert_rowid() WHERE id = ?", DB_INT(id));
    recall_store_failure(db, id, failure, trusted);
    return id;
}

static json_t *replays_for(const char *ref, int64_t per_failure, const char *key) {
    SCOPED(incident_release) Incident incident = incident_new(ref);
    return column_of(recall_replays(db, &incident, "refs/heads/main", per_failure), key);
}

TEST(only_trusted_patches_that_nobody_took_back_are_replayed) {
    SCOPED(incident_release) Incident undone = {0};

    fix_row("refs/heads/main", true, "lint", "good");
    fix_row("refs/heads/topic", true, "lint", "topical");
    fix_row("refs/heads/main", false, "lint", "untrusted");
    fix_row("refs/pull/1/head", false, "lint", "forked");
    fix_row("refs/heads/main", true, "ann@1", "submitted");
    db_run(db, "INSERT INTO rejections VALUES ('shop', 'rejected', ?)",
           DB_INT(fix_row("refs/heads/main", true, "lint", "rejected")));
    assert_true(incident_load(db, fix_row("refs/heads/main", true, "lint", "undone"), &undone));
    recall_forget_patch(db, &undone);

    assert_gives(replays_for("refs/heads/main", 8, "head"), "['topical', 'good']");
    assert_gives(replays_for("refs/heads/main", 8, "makers"), "[null, []]");
    assert_gives(replays_for("refs/heads/main", 1, "head"), "['topical']");
    assert_gives(replays_for("refs/pull/1/head", 8, "head"), "['forked', 'topical', 'good']");
    assert_gives(replays_for("refs/pull/2/head", 8, "head"), "['topical', 'good']");
}

/* Tries the channel's next message as if it were due, and gives its id. A NULL 'error' is a success. */
static int64_t chat_send(const char *error) {
    SCOPED(notification_release) Notification notification = {0};

    db_run(db, "UPDATE notifications SET due = min(due, 1)");
    assert_int_equal(notification_try(db, "chat", &notification), 0);
    if (error)
        notification_failed(db, &notification, error, 0, false);
    else
        notification_sent(db, &notification);
    return notification.id;
}

TEST(a_failing_notification_raises_an_alert_and_at_last_lets_others_pass) {
    SCOPED(notification_release) Notification none = {0};

    db_run(db, "INSERT INTO channels (name) VALUES ('chat')");
    int64_t first = notification_queue(db, "chat", "waiting", realtime_usec(), "key", NULL);
    assert_int_equal(notification_queue(db, "chat", "waiting", realtime_usec(), "key", NULL), 0);
    int64_t second = notification_queue(db, "chat", "promoted", realtime_usec(), NULL, NULL);

    for (int tries = 1; tries <= 5; tries++) {
        assert_int_equal(chat_send("down"), first);
        assert_gives(column_of(view_alerts(db), "subject"), tries < 3 ? "[]" : "['chat']");
    }
    assert_int_equal(chat_send(NULL), second);
    assert_gives(view_alerts(db), "[]");
    assert_int_equal(chat_send(NULL), first);
    assert_int_equal(notification_try(db, "chat", &none), UINT64_MAX);
}

TEST(a_change_during_a_post_is_not_lost) {
    SCOPED(incident_release) Incident incident = incident_new("topic");
    SCOPED(outbox_row_release) OutboxRow posted = {0}, again = {0}, none = {0};
    SCOPED(json_release) json_t *facts = json_of("{'state': 'repairing'}"), *result = json_object();

    db_run(db, "UPDATE incidents SET pull_json = '{\"number\": 4}'");
    assert_true(outbox_next(db, "shop", &posted));
    outbox_try(db, &posted, facts);
    db_run(db, "UPDATE incidents SET state = 'waiting'");
    outbox_store_end(db, &posted, facts, result, NULL);

    assert_true(outbox_next(db, "shop", &again));
    assert_json(again.facts, "{'state': 'repairing'}");
    outbox_store_end(db, &again, facts, result, NULL);
    assert_false(outbox_next(db, "shop", &none));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        records_test(a_token_works_until_it_expires_and_keeps_its_name),
        records_test(a_session_ends_with_its_token),
        records_test(a_holder_keeps_only_the_newest_hundred_sessions),
        records_test(a_link_works_once_and_its_session_follows_the_configuration),
        records_test(the_audit_log_refuses_every_change),
        records_test(the_audit_log_shows_each_reader_their_part),
        records_test(retention_keeps_what_is_open_live_newest_or_needs_a_person),
        records_test(retention_works_in_batches),
        records_test(a_report_counts_what_ended_in_its_period_and_all_that_is_left),
        records_test(a_profiles_budget_counts_both_sources_and_starts_afresh_each_day),
        records_test(a_models_costs_add_up_by_the_day_and_along_a_chain_of_incidents),
        records_test(a_breaker_raises_one_alert_until_the_model_answers_after_its_hour),
        records_test(a_signal_makes_no_green_of_a_commit_that_is_known_to_fail),
        records_test(only_trusted_patches_that_nobody_took_back_are_replayed),
        records_test(a_failing_notification_raises_an_alert_and_at_last_lets_others_pass),
        records_test(a_change_during_a_post_is_not_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
