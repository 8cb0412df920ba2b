#include "store/db.h"

#include <sqlite3.h>

#include "base/fs.h"
#include "base/text.h"
#include "store/schema.h"

typedef struct Statement {
    const char *sql;
    sqlite3_stmt *prepared;
} Statement;

struct Db {
    sqlite3 *sqlite;
    Statement *statements;
    size_t statement_count;
    Error failure;
};

static void db_fail(Db *db) {
    int code = sqlite3_errcode(db->sqlite) == SQLITE_FULL ? -ENOSPC : -EIO;
    if (db->failure.code == 0)
        (void) error_set(&db->failure, code, "%s", sqlite3_errmsg(db->sqlite));
}

static sqlite3_stmt *statement_for(Db *db, const char *sql) {
    for (size_t i = 0; i < db->statement_count; i++)
        if (db->statements[i].sql == sql)
            return db->statements[i].prepared;

    sqlite3_stmt *prepared = NULL;
    if (sqlite3_prepare_v3(db->sqlite, sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared, NULL) != SQLITE_OK)
        return NULL;
    *ARRAY_PUSH(db->statements, db->statement_count) = (Statement){sql, prepared};
    return prepared;
}

static int bind_value(sqlite3_stmt *statement, int index, const DbValue *value) {
    if (value->type == DB_IS_INT)
        return sqlite3_bind_int64(statement, index, value->integer);
    if (value->type == DB_IS_JSON && value->json)
        return sqlite3_bind_text(statement, index, json_dumps(value->json, JSON_COMPACT | JSON_ENCODE_ANY), -1, free);
    return sqlite3_bind_text(statement, index, value->text, -1, SQLITE_STATIC);
}

static json_t *column_value(sqlite3_stmt *statement, int column, bool holds_json) {
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_NULL)
        return json_null();
    if (type == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(statement, column));

    const char *text = (const char *) sqlite3_column_text(statement, column);
    size_t size = (size_t) sqlite3_column_bytes(statement, column);
    json_t *value = holds_json ? json_loadb(text, size, JSON_DECODE_ANY, NULL) : json_textn(text, size);
    return value ? value : json_null();
}

static json_t *row_read(sqlite3_stmt *statement) {
    json_t *row = json_object();
    for (int column = 0; column < sqlite3_column_count(statement); column++) {
        const char *name = sqlite3_column_name(statement, column);
        bool holds_json = text_ends_with(name, "_json");
        json_object_setn_new(row, name, strlen(name) - (holds_json ? strlen("_json") : 0),
                             column_value(statement, column, holds_json));
    }
    return row;
}

json_t *db_query(Db *db, const char *sql, const DbValue *values) {
    json_t *rows = json_array();
    if (db->failure.code != 0)
        return rows;

    sqlite3_stmt *statement = statement_for(db, sql);
    int r = statement ? SQLITE_OK : SQLITE_ERROR;
    for (int i = 0; r == SQLITE_OK && values[i].type != DB_END; i++)
        r = bind_value(statement, i + 1, &values[i]);
    if (r == SQLITE_OK)
        while ((r = sqlite3_step(statement)) == SQLITE_ROW)
            json_array_append_new(rows, row_read(statement));
    if (r != SQLITE_DONE) {
        db_fail(db);
        json_array_clear(rows);
    }
    if (statement) {
        sqlite3_reset(statement);
        sqlite3_clear_bindings(statement);
    }
    return rows;
}

json_t *db_query_first(Db *db, const char *sql, const DbValue *values) {
    SCOPED(json_release) json_t *rows = db_query(db, sql, values);
    return json_incref(json_array_get(rows, 0));
}

int64_t db_query_number(Db *db, const char *sql, const DbValue *values) {
    SCOPED(json_release) json_t *row = db_query_first(db, sql, values);
    return json_integer_value(json_object_iter_value(json_object_iter(row)));
}

void db_begin(Db *db) {
    db->failure = (Error){0};
    db_run(db, "BEGIN");
}

void db_rollback(Db *db) {
    if (!sqlite3_get_autocommit(db->sqlite))
        (void) sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
}

int db_commit(Db *db, Error *err) {
    db_run(db, "COMMIT");
    if (db->failure.code == 0)
        return 0;
    db_rollback(db);
    return error_set(err, db->failure.code, "the database failed: %s", db->failure.message);
}

static void db_script(Db *db, const char *sql) {
    if (db->failure.code == 0 && sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL) != SQLITE_OK)
        db_fail(db);
}

static int db_inspect(Db *db, int64_t *ret_version, Error *err) {
    int64_t application = db_number(db, "PRAGMA application_id"), version = db_number(db, "PRAGMA user_version");
    int64_t tables = db_number(db, "SELECT count(*) FROM sqlite_schema");
    SCOPED(json_release) json_t *health = db_row(db, "PRAGMA quick_check(1)");

    if (db->failure.code != 0 || !text_equal(json_get_text(health, "quick_check"), "ok"))
        return error_set(err, -EIO, "it is damaged (%s); restore a backup, or move it away to start afresh",
                         db->failure.code != 0 ? db->failure.message : json_get_label(health, "quick_check"));
    if (tables > 0 && application != SCHEMA_APPLICATION_ID)
        return error_set(err, -EIO, "it is not darn's");
    if (version < 0 || version > (int64_t) schema_migration_count)
        return error_set(err, -EIO, "it has format %lld, from a newer darn; this one reads up to format %zu",
                         (long long) version, schema_migration_count);
    *ret_version = version;
    return 0;
}

static int db_migrate(Db *db, int64_t version, Error *err) {
    for (; version < (int64_t) schema_migration_count; version++) {
        SCOPED(memory_release)
        char *stamp =
            xformat("PRAGMA application_id = %d; PRAGMA user_version = %d", SCHEMA_APPLICATION_ID, (int) version + 1);
        db_begin(db);
        db_script(db, schema_migrations[version]);
        db_script(db, stamp);
        int r = db_commit(db, err);
        if (r < 0)
            return error_add(err, r, "migrating to format %d", (int) version + 1);
    }
    return 0;
}

int db_open(const char *path, Db **ret_db, Error *err) {
    SCOPED(db_release) Db *db = xalloc(sizeof *db);

    /* Made here for its mode, which SQLite gives to the log as well. */
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_add(err, -errno, "cannot open the database '%s'", path);
    fd_release(&fd);
    if (sqlite3_open_v2(path, &db->sqlite, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return error_set(err, -EIO, "cannot open the database '%s': %s", path, sqlite3_errmsg(db->sqlite));

    /* Until it is known to be sound and ours, not even closing it may write to it. */
    int64_t version = 0;
    sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_busy_timeout(db->sqlite, 2000);
    int r = db_inspect(db, &version, err);
    if (r >= 0) {
        sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
        db_script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
        r = db->failure.code != 0 ? error_set(err, db->failure.code, "%s", db->failure.message)
                                  : db_migrate(db, version, err);
    }
    if (r < 0)
        return error_add(err, r, "cannot use the database '%s'", path);
    *ret_db = MOVE(db);
    return 0;
}

void db_shrink(Db *db) {
    (void) sqlite3_db_release_memory(db->sqlite);
}

void db_close(Db *db) {
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_finalize(db->statements[i].prepared);
    free(db->statements);
    sqlite3_close(db->sqlite);
    free(db);
}
