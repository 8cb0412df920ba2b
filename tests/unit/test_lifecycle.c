/* The rules that take an incident from the queue to its end. Each test plays the scheduler, and makes up the results of
 * the jobs that are asked for. */
#include "base/quantity.h"
#include "base/text.h"
#include "incident/lifecycle/actions.h"
#include "incident/scheduler.h"
#include "stages/promote/stage.h"
#include "stages/promote/staleness.h"
#include "store/lifecycle/permits.h"
#include "store_fixture.h"

/* `dev` applies a patch unattended. `live` deploys a whole tree, after an approval. */
#define SHOP(stages)                                                                                                   \
    STORE_SHOP "    pipelines: {branch: [sandbox, verify" stages "]}\n"                                                \
               "    stages:\n"                                                                                         \
               "      dev: {type: worktree, path: /srv/dev, approve: false}\n"                                         \
               "      live: {type: command, deploy: deploy, rollback: rollback}\n"                                     \
               "      push: {type: push, approve: false}\n"

#define FIX(fixer, rank)                                                                                               \
    "{'fixer': '" fixer "', 'verdict': 'passed', 'rank': " #rank ", 'digest': 'patch-" fixer "', 'commit': 'by-" fixer \
    "'}"
#define ONE_FIX "{'outcome': 'fixed', 'candidates': [" FIX("a", 1) "]}"
#define TWO_FIXES "{'outcome': 'fixed', 'candidates': [" FIX("a", 1) ", " FIX("b", 2) "]}"
#define REBASED(digest)                                                                                                \
    "{'outcome': 'rebased', 'reason': 'again', 'measure': {'tip': 'tip'}, 'candidate': {'base': 'tip', 'head': "       \
    "'moved',"                                                                                                         \
    " 'digest': '" digest "', 'patch_bytes': '', 'files': []}}"

/* An incident, and what its last transaction asked for. */
typedef struct Run {
    Engine *engine;
    Db *db;
    int64_t id;
    IncidentProgress now;
    json_t *spec;
    JobDone done;
    TaskKind task_kind;
    uint64_t again_at;
    bool no_room;
} Run;

static void run_release(Run *run) {
    json_release(&run->spec);
}

/* With 'yaml' NULL, under the configuration that there is. */
static Run run_open(void **fixture, const char *yaml) {
    Engine *engine = *fixture;

    if (yaml)
        store_configure(engine, yaml);
    return (Run){.engine = engine, .db = engine->db, .id = store_incident(engine->db, INCIDENT_QUEUED)};
}

static void run_commit(Run *run, IncidentTxn *txn) {
    json_decref(run->spec);
    run->spec = MOVE(txn->spec);
    run->done = txn->done;
    run->task_kind = txn->task_kind;
    run->again_at = txn->again_at;
    run->now = txn->incident.now;
    assert_ok(txn_end(txn, &err));
}

/* Makes rounds until a job is asked for, and gives its name, or else "". A job that was under way is forgotten, as in a
 * crash of the daemon. */
static const char *plan(Run *run) {
    run_release(run);
    for (int round = 0; round < 8 && !run->spec; round++) {
        IncidentTxn txn;
        assert_true(txn_begin(run->engine, run->id, &txn));
        txn.may_start = !run->no_room;
        scheduler_plan(&txn);
        run_commit(run, &txn);
    }
    return json_get_label(run->spec, "job");
}

static void job_end(Run *run, JobEnd end) {
    IncidentTxn txn;

    assert_non_null(run->spec);
    assert_true(txn_begin(run->engine, run->id, &txn));
    txn_job_ended(&txn, run->done, &end);
    run_commit(run, &txn);
}

static void job_gives(Run *run, const char *text) {
    SCOPED(json_release) json_t *result = json_of(text);
    SCOPED(project_release) Project *project = project_new(json_object_get(run->spec, "project"));
    SCOPED(memory_release) char *rules = staleness_rules(project);

    json_set_text(result, "rules", rules);
    job_end(run, (JobEnd){.result = result});
}

static void stage_gives(Run *run, StageOutcome outcome, const char *reason) {
    SCOPED(json_release) json_t *result = json_object();
    StageResult stage = {0};

    stage_end(&stage, outcome, "%s", reason);
    stage_result_write(&stage, result);
    job_end(run, (JobEnd){.result = result});
}

/* These are macros, so that a failure names the test's line. */
#define expect_job(run, name) assert_string_equal(plan(run), name)
#define expect_step(run, job, stage)                                                                                   \
    (expect_job(run, job), assert_string_equal(json_get_label(json_object_get((run)->spec, "options"), "name"), stage))
#define expect_rest(run, expected, words)                                                                              \
    (expect_job(run, ""), assert_string_equal(incident_state_name((run)->now.state), expected),                        \
     assert_contains((run)->now.reason, words))
#define expect_steps(run, expected)                                                                                    \
    assert_query(                                                                                                      \
        (run)->db, expected,                                                                                           \
        "SELECT group_concat(stage || ' ' || state, ', ') FROM (SELECT * FROM steps WHERE incident = ? ORDER BY id)",  \
        DB_INT((run)->id))
#define race(run, result) (expect_job(run, "race"), job_gives(run, result))
#define gate(run, result) (expect_job(run, "gate"), job_gives(run, result))
#define gate_clear(run) gate(run, "{'outcome': 'fresh'}")
#define enter(run, stage) (gate_clear(run), expect_step(run, "stage", stage))
#define pass(run, stage) (enter(run, stage), stage_gives(run, STAGE_PASSED, ""))
#define undo(run, stage) (expect_step(run, "undo", stage), job_gives(run, "{}"))
#define ask(run, words) (gate_clear(run), expect_rest(run, "waiting", words))

/* What a person does. Gives the refusal, or "". */
static const char *act(Run *run, int (*action)(IncidentTxn *, const json_t *, const char *, Error *),
                       const char *text) {
    SCOPED(json_release) json_t *request = json_of(text);
    static Error refusal;
    IncidentTxn txn;

    refusal = (Error){0};
    assert_true(txn_begin(run->engine, run->id, &txn));
    if (action(&txn, request, "ann", &refusal) < 0)
        txn_abandon(&txn);
    else
        run_commit(run, &txn);
    return refusal.message;
}

#define person(run, action) assert_string_equal(act(run, action, "{}"), "")

static void wake_now(Run *run) {
    db_run(run->db, "UPDATE incidents SET wake = 1 WHERE id = ? AND wake > ?", DB_INT(run->id),
           DB_INT(realtime_usec()));
}

static void a_fix_passes_each_stage_after_a_gate(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev, live"));

    race(&run, TWO_FIXES);
    enter(&run, "dev");
    assert_string_equal(json_get_label(run.spec, "head"), "by-a");
    expect_steps(&run, "dev applying");
    stage_gives(&run, STAGE_PASSED, "");
    ask(&run, "live needs approval");
    person(&run, action_approve);
    pass(&run, "live");
    expect_rest(&run, "promoted", "the fix by a passed dev, live");
    expect_steps(&run, "dev passed, live passed");
}

static void a_race_without_a_fix_ends_by_its_outcome(void **fixture) {
    static const char *const ends[][2] = {
        {"{'outcome': 'green'}", "not-reproduced"},
        {"{'outcome': 'flaky'}", "flaky"},
        {"{'outcome': 'infra'}", "infra"},
        {"{'outcome': 'unfixed'}", "unfixed"},
        {"{'outcome': 'grouped', 'group': 1}", "superseded"},
        {ONE_FIX, "verified"},
    };

    store_configure(*fixture, SHOP(""));
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        SCOPED(run_release) Run run = run_open(fixture, NULL);
        race(&run, ends[i][0]);
        expect_rest(&run, ends[i][1], "");
    }
}

static void a_lost_race_starts_again_but_not_for_ever(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, NULL);

    for (int i = 0; i < 5; i++)
        expect_job(&run, "race");
    expect_rest(&run, "infra", "the repair was interrupted again and again");
    person(&run, action_retry);
    expect_job(&run, "race");
    expect_job(&run, "race");
}

static void a_pause_or_a_full_cap_keeps_an_incident_queued(void **fixture) {
    SCOPED(run_release) Run first = run_open(fixture, STORE_SHOP "    daily: {incidents: 1}\n");
    SCOPED(run_release) Run second = run_open(fixture, NULL);

    pauses_add(first.db, NULL, "ann");
    expect_rest(&first, "queued", "paused by ann");
    assert_false(pauses_remove(first.db, "shop"));
    assert_true(pauses_remove(first.db, NULL));
    expect_job(&first, "race");
    expect_rest(&second, "queued", "the daily cap of 1 on incidents");
    assert_true(second.again_at > realtime_usec() + 23 * USEC_PER_HOUR);
    /* One that needed no work gives its place back. */
    job_gives(&first, "{'outcome': 'grouped', 'group': 2}");
    expect_job(&second, "race");
}

static void an_approval_passes_the_cap_on_promotions_but_not_a_pause(void **fixture) {
    SCOPED(run_release) Run first = run_open(fixture, SHOP(", dev") "    daily: {promotions: 1}\n");
    SCOPED(run_release) Run second = run_open(fixture, NULL);

    race(&first, ONE_FIX);
    pass(&first, "dev");
    race(&second, ONE_FIX);
    ask(&second, "the daily cap of 1 on promotions");
    pauses_add(second.db, "shop", "ann");
    person(&second, action_approve);
    expect_rest(&second, "waiting", "paused by ann");
    assert_true(pauses_remove(second.db, "shop"));
    enter(&second, "dev");
}

static void a_flagged_patch_needs_approval_everywhere(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, "{'outcome': 'needs-review', 'candidates': [{'fixer': 'a', 'verdict': 'passed', 'rank': 1,"
               " 'digest': 'patch-a', 'commit': 'c', 'flags': ['changes-tests']}]}");
    ask(&run, "dev needs approval, because the patch is flagged changes-tests");
    assert_contains(act(&run, action_approve, "{'patch': 'patch-b'}"), "the patch is patch-a");
    assert_contains(act(&run, action_approve, "{'stage': 'live'}"), "waits for dev");
    expect_rest(&run, "waiting", "flagged");
}

static void an_approval_ends_with_its_time_or_its_patch(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", live"));

    race(&run, ONE_FIX);
    ask(&run, "live needs approval");
    person(&run, action_approve);
    db_run(run.db, "UPDATE approvals SET time = time - ?", DB_INT(USEC_PER_DAY));
    ask(&run, "the earlier approval has expired");

    person(&run, action_approve);
    gate(&run, REBASED("other"));
    ask(&run, "live needs approval");
    person(&run, action_approve);
    gate(&run, REBASED("other"));
    enter(&run, "live");
    assert_string_equal(json_get_label(run.spec, "head"), "moved");
}

static void approving_another_candidate_undoes_the_first(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev, live"));

    race(&run, TWO_FIXES);
    pass(&run, "dev");
    ask(&run, "live needs approval");
    assert_string_equal(act(&run, action_approve, "{'candidate': 'b'}"), "");
    undo(&run, "dev");
    pass(&run, "dev");
    pass(&run, "live");
    expect_rest(&run, "promoted", "the fix by b");
}

static void a_rebased_fix_passes_a_tree_again_but_not_a_patch(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev, live, push"));

    race(&run, ONE_FIX);
    pass(&run, "dev");
    ask(&run, "live needs approval");
    person(&run, action_approve);
    pass(&run, "live");
    gate(&run, REBASED("patch-a"));
    pass(&run, "live");
    expect_steps(&run, "dev passed, live covered, live passed");
}

static void a_gate_that_waited_for_room_is_run_again(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, ONE_FIX);
    gate_clear(&run);
    run.no_room = true;
    expect_job(&run, "");
    run.no_room = false;
    enter(&run, "dev");
}

static void a_gate_under_old_rules_is_run_again(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, ONE_FIX);
    expect_job(&run, "gate");
    store_configure(run.engine, SHOP(", dev") "    setup: make\n");
    job_gives(&run, "{'outcome': 'fresh'}");
    enter(&run, "dev");
}

static void a_gate_can_end_the_incident(void **fixture) {
    static const char *const ends[][2] = {
        {"{'outcome': 'superseded'}", "superseded"},
        {"{'outcome': 'gone'}", "needs-human"},
        {"{'outcome': 'spoiled'}", "needs-human"},
        {"{'outcome': 'vanished'}", "infra"},
    };

    store_configure(*fixture, SHOP(", dev, live"));
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        SCOPED(run_release) Run run = run_open(fixture, NULL);
        race(&run, ONE_FIX);
        pass(&run, "dev");
        gate(&run, ends[i][0]);
        expect_rest(&run, ends[i][1], "the fix stays in dev");
    }
}

static void an_unknown_outcome_of_a_gate_spends_nothing(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, ONE_FIX);
    gate(&run, "{'outcome': 'marvellous'}");
    expect_rest(&run, "waiting", "cannot verify the fix against upstream");
    wake_now(&run);
    pass(&run, "dev");
    expect_rest(&run, "promoted", "the fix by a");
}

static void a_conflict_undoes_the_stages_and_races_on_the_tip(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev, live"));

    for (int i = 0; i < 3; i++) {
        if (i > 0)
            undo(&run, "dev");
        expect_job(&run, "race");
        assert_string_equal(json_get_label(run.spec, "sha"), i > 0 ? "tip" : STORE_SHA);
        job_gives(&run, ONE_FIX);
        pass(&run, "dev");
        gate(&run, "{'outcome': 'conflict', 'measure': {'tip': 'tip'}}");
    }
    expect_rest(&run, "needs-human", "upstream spoiled the fix 3 times");
}

static void a_busy_upstream_is_not_chased_for_ever(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, ONE_FIX);
    for (int i = 0; i < 3; i++)
        gate(&run, REBASED("patch-a"));
    expect_rest(&run, "needs-human", "upstream moves faster");
}

static void a_stage_that_left_its_target_alone_leaves_no_step(void **fixture) {
    static const char *const ends[] = {
        [STAGE_BLOCKED] = "waiting", [STAGE_SUPERSEDED] = "superseded", [STAGE_CONFLICT] = "promoting",
        [STAGE_MOVED] = "promoting", [STAGE_OFFERED] = "verified",      [STAGE_REFUSED] = "needs-human",
    };

    store_configure(*fixture, SHOP(", dev"));
    for (StageOutcome outcome = STAGE_BLOCKED; outcome <= STAGE_REFUSED; outcome++) {
        SCOPED(run_release) Run run = run_open(fixture, NULL);
        race(&run, ONE_FIX);
        enter(&run, "dev");
        stage_gives(&run, outcome, "no");
        assert_string_equal(incident_state_name(run.now.state), ends[outcome]);
        expect_steps(&run, "NULL");
    }
}

static void futile_tries_leave_one_line_of_history(void **fixture) {
    static const char *const causes[] = {"busy", "busy", "busy", "locked", "locked"};
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, ONE_FIX);
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        enter(&run, "dev");
        stage_gives(&run, STAGE_BLOCKED, causes[i]);
        expect_rest(&run, "waiting", causes[i]);
        wake_now(&run);
    }
    assert_query(run.db,
                 "repairing|promoting: the fix by a passed|promoting: entering dev with the fix by a|waiting: busy|"
                 "promoting: entering dev with the fix by a|waiting: locked",
                 "SELECT group_concat(text, '|') FROM events");
}

static void a_target_serves_one_incident_at_a_time(void **fixture) {
    SCOPED(run_release) Run first = run_open(fixture, SHOP(", dev")), second = run_open(fixture, NULL);

    race(&first, ONE_FIX);
    enter(&first, "dev");
    race(&second, ONE_FIX);
    ask(&second, "incident 1 is using dev");
    stage_gives(&first, STAGE_PASSED, "");
    enter(&second, "dev");

    /* An undo waits for the lease too. */
    person(&first, action_rollback);
    expect_job(&first, "");
    stage_gives(&second, STAGE_PASSED, "");
    undo(&first, "dev");
}

static void failed_fixes_are_undone_latest_first_and_hold_their_targets(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev, live")), later = run_open(fixture, NULL);

    race(&run, TWO_FIXES);
    for (int i = 0; i < 2; i++) {
        pass(&run, "dev");
        ask(&run, "live needs approval");
        person(&run, action_approve);
        enter(&run, "live");
        stage_gives(&run, STAGE_FAILED, "unhealthy");
        undo(&run, "live");
        undo(&run, "dev");
    }
    expect_rest(&run, "rolled-back", "live failed with the fix by b: unhealthy; no candidate is left");

    race(&later, ONE_FIX);
    ask(&later, "dev is on hold since incident 1");
    person(&later, action_approve);
    pass(&later, "dev");
    assert_query(run.db, "shop/live", "SELECT group_concat(target) FROM holds");
}

static void a_stage_that_could_not_run_blames_no_candidate(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, TWO_FIXES);
    enter(&run, "dev");
    job_end(&run, (JobEnd){.error = "no disk"});
    undo(&run, "dev");
    expect_rest(&run, "infra", "dev could not run: no disk");
    assert_query(run.db, "0 0", "SELECT count(spent) || ' ' || (SELECT count(*) FROM holds) FROM candidates");
}

static void a_rejected_patch_is_undone_and_stops_in_other_incidents(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev, live")), other = run_open(fixture, NULL);

    race(&run, ONE_FIX);
    race(&other, ONE_FIX);
    pass(&run, "dev");
    person(&run, action_reject);
    undo(&run, "dev");
    expect_rest(&run, "rejected", "rejected by ann");
    expect_rest(&other, "rejected", "the same patch was rejected in another incident");
    assert_contains(act(&run, action_reject, "{}"), "nothing left to reject");
    assert_query(run.db, "0", "SELECT count(*) FROM holds");
}

static void a_rollback_leaves_a_tree_that_another_incident_replaced(void **fixture) {
    SCOPED(run_release) Run first = run_open(fixture, SHOP(", live")), second = run_open(fixture, NULL);

    for (Run *run = &first; run; run = run == &first ? &second : NULL) {
        race(run, ONE_FIX);
        ask(run, "live needs approval");
        person(run, action_approve);
        pass(run, "live");
        expect_rest(run, "promoted", "");
    }
    assert_contains(act(&first, action_retry, "{}"), "roll it back before retrying");
    person(&first, action_rollback);
    expect_rest(&first, "rolled-back", "rolled back by ann");
    expect_steps(&first, "live covered");
    person(&second, action_rollback);
    undo(&second, "live");
    expect_steps(&first, "live undone");
}

static void a_stuck_undo_needs_a_person_who_may_try_it_again(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, TWO_FIXES);
    enter(&run, "dev");
    stage_gives(&run, STAGE_FAILED, "red");
    expect_step(&run, "undo", "dev");
    assert_int_equal(run.task_kind, TASK_UNDO);
    job_gives(&run, "{'again': 'disk full'}");
    expect_job(&run, "");
    wake_now(&run);
    expect_step(&run, "undo", "dev");
    job_end(&run, (JobEnd){.error = "edited since"});
    expect_rest(&run, "needs-human", "cannot undo dev: edited since (undoing because: dev failed");
    assert_int_equal(hold_incident(run.db, "/srv/dev"), run.id);

    person(&run, action_rollback);
    undo(&run, "dev");
    expect_rest(&run, "rolled-back", "");
}

/* The daemon dies in the stage that many times. */
static void interrupt(Run *run, const char *stage, int times) {
    for (int i = 0; i < times; i++) {
        enter(run, stage);
        undo(run, stage);
    }
}

static void a_stage_may_be_interrupted_four_times_in_a_race(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    /* The count goes on with the next candidate, and a step that failed is no interruption. */
    race(&run, TWO_FIXES);
    interrupt(&run, "dev", 2);
    enter(&run, "dev");
    stage_gives(&run, STAGE_FAILED, "red");
    undo(&run, "dev");
    interrupt(&run, "dev", 3);
    expect_rest(&run, "infra", "dev was interrupted again and again");

    person(&run, action_retry);
    race(&run, ONE_FIX);
    interrupt(&run, "dev", 4);
    pass(&run, "dev");
    expect_rest(&run, "promoted", "");
}

static void an_undo_that_keeps_being_lost_is_given_up(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, ONE_FIX);
    enter(&run, "dev");
    for (int i = 0; i < 5; i++)
        expect_step(&run, "undo", "dev");
    expect_rest(&run, "needs-human", "the target's state is unknown");
    expect_steps(&run, "dev stuck");
}

static void a_push_goes_on_after_a_crash_and_keeps_its_step_while_pending(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", push"));

    race(&run, ONE_FIX);
    enter(&run, "push");
    expect_step(&run, "stage", "push");
    stage_gives(&run, STAGE_PENDING, "waiting for CI");
    expect_rest(&run, "promoting", "waiting for CI");
    wake_now(&run);
    expect_step(&run, "stage", "push");
    stage_gives(&run, STAGE_HALTED, "CI is red");
    expect_rest(&run, "needs-human", "CI is red; the fix stays in push");
    expect_steps(&run, "push passed");
}

static void a_pull_that_closes_during_a_push_leaves_no_lease_behind(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", push, dev"));

    race(&run, ONE_FIX);
    enter(&run, "push");
    stage_gives(&run, STAGE_PENDING, "waiting for CI");
    db_run(run.db, "UPDATE incidents SET pull_json = json_object('number', 7, 'state', 'merged') WHERE id = ?",
           DB_INT(run.id));
    expect_rest(&run, "promoting", "waiting for CI");
    wake_now(&run);
    expect_step(&run, "stage", "push");
    stage_gives(&run, STAGE_PASSED, "the pull request was closed first");
    expect_rest(&run, "superseded", "pull 7 was merged; the fix stays in push");
    expect_steps(&run, "push passed");
}

static void stopping_undoes_the_stage_under_way_and_starts_nothing_else(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, ONE_FIX);
    enter(&run, "dev");
    run.engine->stopping = true;
    expect_step(&run, "undo", "dev");
    job_end(&run, (JobEnd){.error = "the host is going down"});
    expect_job(&run, "");
    expect_steps(&run, "dev undoing");

    run.engine->stopping = run.engine->undo_postponed = false;
    undo(&run, "dev");
    enter(&run, "dev");
}

static void a_step_is_undone_even_if_its_project_was_removed(void **fixture) {
    SCOPED(run_release) Run run = run_open(fixture, SHOP(", dev"));

    race(&run, ONE_FIX);
    enter(&run, "dev");
    store_configure(run.engine, "projects: {other: {remote: /nowhere/other.git, branch: main}}");
    undo(&run, "dev");
    expect_rest(&run, "needs-human", "no longer in the configuration");
}

static void submit(const Run *run) {
    db_run(run->db,
           "INSERT INTO submissions (incident, time, name, person, title, key, files_json)"
           " VALUES (?1, 1, 'ann@1', 'ann', '', ?1, '[]')",
           DB_INT(run->id));
}

static void a_submitted_patch_takes_over_from_a_race_or_stands_beside_its_fix(void **fixture) {
    SCOPED(run_release) Run unfixed = run_open(fixture, SHOP(", dev, live")), fixed = run_open(fixture, NULL);

    submit(&unfixed);
    race(&unfixed, "{'outcome': 'unfixed'}");
    expect_job(&unfixed, "submission");
    assert_int_equal(unfixed.task_kind, TASK_PLAIN);
    job_gives(&unfixed, "{'outcome': 'fixed', 'candidates': [" FIX("ann@1", 1) "]}");
    ask(&unfixed, "dev needs approval, because the patch was submitted");

    race(&fixed, ONE_FIX);
    pass(&fixed, "dev");
    ask(&fixed, "live needs approval");
    submit(&fixed);
    expect_job(&fixed, "submission");
    assert_int_equal(fixed.task_kind, TASK_ASIDE);
    job_gives(&fixed, "{'outcome': 'fixed', 'candidates': [" FIX("ann@1", 1) "]}");
    person(&fixed, action_approve);
    pass(&fixed, "live");
    expect_rest(&fixed, "promoted", "the fix by a passed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(a_fix_passes_each_stage_after_a_gate),
        store_test(a_race_without_a_fix_ends_by_its_outcome),
        store_test(a_lost_race_starts_again_but_not_for_ever),
        store_test(a_pause_or_a_full_cap_keeps_an_incident_queued),
        store_test(an_approval_passes_the_cap_on_promotions_but_not_a_pause),
        store_test(a_flagged_patch_needs_approval_everywhere),
        store_test(an_approval_ends_with_its_time_or_its_patch),
        store_test(approving_another_candidate_undoes_the_first),
        store_test(a_rebased_fix_passes_a_tree_again_but_not_a_patch),
        store_test(a_gate_that_waited_for_room_is_run_again),
        store_test(a_gate_under_old_rules_is_run_again),
        store_test(a_gate_can_end_the_incident),
        store_test(an_unknown_outcome_of_a_gate_spends_nothing),
        store_test(a_conflict_undoes_the_stages_and_races_on_the_tip),
        store_test(a_busy_upstream_is_not_chased_for_ever),
        store_test(a_stage_that_left_its_target_alone_leaves_no_step),
        store_test(futile_tries_leave_one_line_of_history),
        store_test(a_target_serves_one_incident_at_a_time),
        store_test(failed_fixes_are_undone_latest_first_and_hold_their_targets),
        store_test(a_stage_that_could_not_run_blames_no_candidate),
        store_test(a_rejected_patch_is_undone_and_stops_in_other_incidents),
        store_test(a_rollback_leaves_a_tree_that_another_incident_replaced),
        store_test(a_stuck_undo_needs_a_person_who_may_try_it_again),
        store_test(a_stage_may_be_interrupted_four_times_in_a_race),
        store_test(an_undo_that_keeps_being_lost_is_given_up),
        store_test(a_push_goes_on_after_a_crash_and_keeps_its_step_while_pending),
        store_test(a_pull_that_closes_during_a_push_leaves_no_lease_behind),
        store_test(stopping_undoes_the_stage_under_way_and_starts_nothing_else),
        store_test(a_step_is_undone_even_if_its_project_was_removed),
        store_test(a_submitted_patch_takes_over_from_a_race_or_stands_beside_its_fix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
