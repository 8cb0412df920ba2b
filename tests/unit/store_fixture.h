/* An Engine on a new database in a scratch folder. It has no event loop, so it starts no job and its wake-ups do
 * nothing. The test's state is the Engine. */
#pragma once

#include "incident/core/engine.h"
#include "incident/records/warming.h"
#include "job/check_config.h"
#include "scratch_fixture.h"
#include "store/query.h"

#define store_test(test) cmocka_unit_test_setup_teardown(test, store_enter, store_leave)

#define STORE_REF "refs/heads/main"
#define STORE_SHA "1111111111111111111111111111111111111111"
/* The start of a configuration. More keys of the project "shop" may follow, indented by four. */
#define STORE_SHOP "projects:\n  shop:\n    remote: /nowhere/shop.git\n    branch: main\n    check: \"true\"\n"

/* Fails the test with the Error's message if the call, which is given `&err`, fails. */
#define assert_ok(call)                                                                                                \
    do {                                                                                                               \
        Error err = {0};                                                                                               \
        if ((call) < 0)                                                                                                \
            fail_msg("%s", err.message);                                                                               \
    } while (0)

static inline void store_configure(Engine *engine, const char *yaml) {
    SCOPED(json_release) json_t *config = NULL;

    scratch_write("darn.yaml", yaml, strlen(yaml));
    assert_ok(operator_config_load("darn.yaml", &config, &err));
    engine_configure(engine, config);
}

static inline int store_enter(void **state) {
    Engine *engine = xalloc(sizeof *engine);

    assert_int_equal(scratch_enter(state), 0);
    engine->state = *state;
    *state = engine;
    assert_ok(db_open(DB_FILE, &engine->db, &err));
    db_run(engine->db, "PRAGMA synchronous = OFF");
    store_configure(engine, STORE_SHOP);
    return 0;
}

static inline int store_leave(void **state) {
    SCOPED(memory_release) Engine *engine = *state;

    warming_stop(engine);
    engine_configure(engine, NULL);
    db_release(&engine->db);
    *state = (void *) engine->state;
    return scratch_leave(state);
}

/* Opens an incident of "shop" at STORE_SHA on STORE_REF, in any state. It is a duplicate of no other. */
static inline int64_t store_incident(Db *db, IncidentState state) {
    return db_number(
        db,
        "INSERT INTO incidents (project, ref, sha, base, identity, source, pipeline, created, updated, state)"
        " VALUES ('shop', ?1, ?2, ?2, hex(randomblob(8)), 'generic', 'branch', 1, 1, ?3) RETURNING id",
        DB_TEXT(STORE_REF), DB_TEXT(STORE_SHA), DB_TEXT(incident_state_name(state)));
}

/* Checks the first column of a query's first row, as text. */
#define assert_query(db, expected, sql, ...)                                                                           \
    do {                                                                                                               \
        SCOPED(memory_release) char *actual_ = db_text(db, "SELECT CAST((" sql ") AS TEXT)", __VA_ARGS__);             \
        assert_string_equal(actual_ ?: "NULL", expected);                                                              \
    } while (0)
