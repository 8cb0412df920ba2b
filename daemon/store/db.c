/* SQLite replays a log onto whatever file lies beside it, so a file that was copied back after a crash gives a mixture
 * of two times. To see that, every commit counts itself in the one row of 'lineage', and notes in 'filed' how many
 * commits the file itself had at the last checkpoint. A file that has fewer is not the one that the log belongs to. */
#include "store/db.h"

#include <inttypes.h>
#include <sqlite3.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "store/query.h"
#include "store/schema.h"

#define DAMAGE_WORDS "it is damaged (%s); `darn restore` a backup, or move it away to start afresh"
enum { FRAMES_PER_CHECKPOINT = 1000 };

typedef struct Statement {
    const char *sql;
    sqlite3_stmt *prepared;
} Statement;

/* Enough to notice that another program has written to a file. */
typedef struct FileMark {
    int64_t inode, size, seconds, nanoseconds;
} FileMark;

struct Db {
    sqlite3 *sqlite;
    char *path, *log_path;
    Statement *statements;
    size_t statement_count;
    Error failure, damage;
    bool serves; /* It is open for writing, sound and migrated. */
    FileMark file_mark, log_mark;
    int64_t changes, commits, filed;
    int log_frames;
};

static void db_fail(Db *db) {
    int detail = sqlite3_extended_errcode(db->sqlite), kind = sqlite3_errcode(db->sqlite);
    bool damaged = kind == SQLITE_CORRUPT || kind == SQLITE_NOTADB || detail == SQLITE_IOERR_READ ||
                   detail == SQLITE_IOERR_CORRUPTFS;

    if (db->failure.code != 0)
        return;
    if (!damaged) {
        (void) error_set(&db->failure, kind == SQLITE_FULL ? -ENOSPC : -EIO, "%s", sqlite3_errmsg(db->sqlite));
        return;
    }
    (void) error_set(&db->failure, DB_DAMAGED, DAMAGE_WORDS, sqlite3_errmsg(db->sqlite));
    if (db->serves)
        db_condemn(db, db->failure.message);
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

static json_t *first_column(json_t *row) {
    return json_object_iter_value(json_object_iter(row));
}

json_t *db_query_column(Db *db, const char *sql, const DbValue *values) {
    SCOPED(json_release) json_t *rows = db_query(db, sql, values);
    json_t *column = json_array();

    FOR_EACH_ITEM (row, rows)
        json_array_append(column, first_column(row));
    return column;
}

int64_t db_query_number(Db *db, const char *sql, const DbValue *values) {
    SCOPED(json_release) json_t *row = db_query_first(db, sql, values);
    return json_integer_value(first_column(row));
}

char *db_query_text(Db *db, const char *sql, const DbValue *values) {
    SCOPED(json_release) json_t *row = db_query_first(db, sql, values);
    const char *text = json_string_value(first_column(row));
    return text ? xstrdup(text) : NULL;
}

static FileMark mark_of(const char *path) {
    struct stat status;

    if (stat(path, &status) < 0)
        return (FileMark){0};
    return (FileMark){(int64_t) status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

static void marks_take(Db *db) {
    db->file_mark = mark_of(db->path);
    db->log_mark = mark_of(db->log_path);
}

void db_condemn(Db *db, const char *cause) {
    if (db->damage.code != 0)
        return;
    (void) error_set(&db->damage, DB_DAMAGED, "%s", cause);
    sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    log_error("nothing more is stored or promoted: the database failed: %s", cause);
}

/* Pages that are in the cache hide what became of them on disk, so another connection reads them all. */
static void outside_writes_check(Db *db) {
    FileMark file = mark_of(db->path), log = mark_of(db->log_path);
    SCOPED(db_release) Db *reader = NULL;
    Error err = {0};

    if (memcmp(&file, &db->file_mark, sizeof file) == 0 && memcmp(&log, &db->log_mark, sizeof log) == 0)
        return;
    if (file.inode != db->file_mark.inode || log.inode != db->log_mark.inode)
        (void) error_set(&err, DB_DAMAGED, DAMAGE_WORDS, "its file or its log was removed or replaced while in use");
    else if (db_open_to_read(db->path, &reader, &err) >= 0) {
        db->file_mark = file;
        db->log_mark = log;
    }
    if (err.code == DB_DAMAGED)
        db_condemn(db, err.message);
}

int db_health(Db *db, Error *err) {
    if (db->serves && db->damage.code == 0)
        outside_writes_check(db);
    return db->damage.code == 0 ? 0 : error_set(err, DB_DAMAGED, "%s", db->damage.message);
}

void db_begin(Db *db) {
    db->failure = (Error){0};
    (void) db_health(db, &db->failure);
    db->changes = sqlite3_total_changes64(db->sqlite);
    db_run(db, "BEGIN");
}

void db_rollback(Db *db) {
    if (!sqlite3_get_autocommit(db->sqlite))
        (void) sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
}

void db_refuse(Db *db, const char *format, ...) {
    /* After a failure no query gives rows, so whatever is asked for then is no news. */
    if (db->failure.code != 0)
        return;
    SCOPED(memory_release) char *cause = FORMAT_ARGUMENTS(format);
    (void) error_set(&db->failure, -EIO, "refused a change, which is a bug in darn: %s", cause);
    log_error("%s", db->failure.message);
}

static void db_script(Db *db, const char *sql) {
    if (db->failure.code == 0 && sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL) != SQLITE_OK)
        db_fail(db);
}

static int on_log_commit(void *userdata, sqlite3 *sqlite, const char *name, int frames) {
    (void) sqlite, (void) name;
    ((Db *) userdata)->log_frames = frames;
    return SQLITE_OK;
}

/* One that is held up by a reader or a full disk is made again after the next commit. */
static void db_checkpoint(Db *db, int mode) {
    int frames = 0, copied = 0;

    if (sqlite3_wal_checkpoint_v2(db->sqlite, NULL, mode, &frames, &copied) == SQLITE_OK && copied == frames)
        db->filed = db->commits;
}

/* Returns the number of commits, with this one. */
static int64_t commit_count(Db *db) {
    /* A new log gets the header too, so that it says its format even beside a file from before there were lineages. */
    if (db->filed == db->commits) {
        SCOPED(memory_release) char *touch = xformat("PRAGMA application_id = %d", SCHEMA_APPLICATION_ID);
        db_script(db, touch);
    }
    return db_number(db,
                     "UPDATE lineage SET stamp = printf('%.*s%016d', ?1, stamp, substr(stamp, ?1 + 1) + 1),"
                     " filed = max(filed, ?2) RETURNING substr(stamp, ?1 + 1) + 0",
                     DB_INT(SCHEMA_LINEAGE_SIZE), DB_INT(db->filed));
}

int db_commit(Db *db, Error *err) {
    bool writes = db->serves && sqlite3_total_changes64(db->sqlite) != db->changes;
    int64_t commits = writes ? commit_count(db) : 0;

    db_run(db, "COMMIT");
    if (db->failure.code != 0)
        db_rollback(db);
    else if (writes) {
        db->commits = commits;
        if (db->log_frames >= FRAMES_PER_CHECKPOINT)
            db_checkpoint(db, SQLITE_CHECKPOINT_PASSIVE);
    }
    if (writes)
        marks_take(db);
    return db->failure.code == 0 ? 0 : error_set(err, db->failure.code, "the database failed: %s", db->failure.message);
}

void db_commit_or_log(Db *db, const char *words) {
    Error err = {0};

    if (db_commit(db, &err) < 0)
        log_error("%s: %s", words, err.message);
}

/* Reads the lineage's page in the file itself, which SQLite would take from the log. It uses SQLite's descriptor,
 * because closing another would drop this process's locks. */
static bool file_fits_log(Db *db) {
    int64_t page = db_number(db, "SELECT rootpage FROM sqlite_schema WHERE name = 'lineage'");
    SCOPED(json_release) json_t *row = page ? db_row(db, "SELECT stamp, filed FROM lineage") : NULL;
    const char *stamp = json_get_label(row, "stamp");
    int64_t size = db_number(db, "PRAGMA page_size");
    sqlite3_file *file = NULL;

    if (!row)
        return db->failure.code != 0;
    if (json_get_int(row, "filed") == 0 || strlen(stamp) < SCHEMA_LINEAGE_SIZE)
        return true;
    SCOPED(memory_release) char *bytes = xalloc((size_t) size + 1);
    if (sqlite3_file_control(db->sqlite, NULL, SQLITE_FCNTL_FILE_POINTER, (void *) &file) != SQLITE_OK ||
        file->pMethods->xRead(file, bytes, (int) size, (page - 1) * size) != SQLITE_OK)
        return false;
    /* The page's free space may hold earlier stamps. */
    SCOPED(memory_release)
    char *least = xformat("%.*s%016" PRId64, SCHEMA_LINEAGE_SIZE, stamp, json_get_int(row, "filed"));
    for (const char *at = bytes; (at = memmem(at, (size_t) (bytes + size - at), least, SCHEMA_LINEAGE_SIZE)); at++)
        if (strncmp(at, least, strlen(least)) >= 0)
            return true;
    return false;
}

static int db_inspect(Db *db, int64_t *ret_version, Error *err) {
    int64_t application = db_number(db, "PRAGMA application_id"), version = db_number(db, "PRAGMA user_version");
    int64_t tables = db_number(db, "SELECT count(*) FROM sqlite_schema");

    if (db->failure.code == 0 && tables > 0 && application != SCHEMA_APPLICATION_ID)
        return error_set(err, -EIO, "it is not darn's");
    if (version < 0 || version > (int64_t) schema_migration_count)
        return error_set(err, -EIO, "it has format %lld, from a newer darn; this one reads up to format %zu",
                         (long long) version, schema_migration_count);
    if (version >= SCHEMA_FIRST_WITH_LINEAGE && !file_fits_log(db))
        return error_set(err, DB_DAMAGED,
                         "it is damaged, or was copied back beside the later log '%s'; `darn restore` a backup, or "
                         "remove that log to go on from the copy",
                         db->log_path);
    SCOPED(json_release) json_t *health = db_row(db, "PRAGMA integrity_check(1)");
    if (db->failure.code != 0)
        return error_set(err, db->failure.code, "%s", db->failure.message);
    const char *verdict = json_get_label(health, "integrity_check");
    if (!text_equal(verdict, "ok")) {
        SCOPED(memory_release) char *finding = text_last_line(verdict, strlen(verdict));
        return error_set(err, DB_DAMAGED, DAMAGE_WORDS, finding);
    }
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

/* Until it is known to be sound and ours, not even closing it may write to it. */
static int db_connect(Db *db, const char *path, int flags, Error *err) {
    db->path = xstrdup(path);
    db->log_path = xformat("%s-wal", path);
    marks_take(db);
    /* SQLite would take it for new, and delete the log. */
    if (db->file_mark.inode && db->file_mark.size == 0 && db->log_mark.size > 0)
        return error_set(err, DB_DAMAGED, DAMAGE_WORDS, "it is empty, and its log is not");
    /* Made here for its mode, which SQLite gives to the log as well. */
    if ((flags & SQLITE_OPEN_READWRITE) != 0) {
        SCOPED(fd_release) int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd < 0)
            return error_add(err, -errno, "cannot open it");
    }
    if (sqlite3_open_v2(path, &db->sqlite, flags, NULL) != SQLITE_OK)
        return error_add(err, -sqlite3_system_errno(db->sqlite), "cannot open it");
    sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_busy_timeout(db->sqlite, 2000);
    return 0;
}

/* From here on the file is later than any copy that was made while the daemon was stopped. */
static int lineage_advance(Db *db, Error *err) {
    db->serves = true;
    marks_take(db);
    sqlite3_wal_hook(db->sqlite, on_log_commit, db);
    db_begin(db);
    db_run(db, "UPDATE lineage SET filed = filed");
    int r = db_commit(db, err);
    if (r >= 0)
        db_checkpoint(db, SQLITE_CHECKPOINT_TRUNCATE);
    marks_take(db);
    return r;
}

int db_open(const char *path, Db **ret_db, Error *err) {
    SCOPED(db_release) Db *db = xalloc(sizeof *db);
    int64_t version = 0;
    Error cause = {0};

    int r = db_connect(db, path, SQLITE_OPEN_READWRITE, err);
    if (r >= 0)
        r = db_inspect(db, &version, err);
    if (r >= 0) {
        sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
        db_script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
        r = db->failure.code != 0 ? error_set(err, db->failure.code, "%s", db->failure.message)
                                  : db_migrate(db, version, err);
    }
    if (r < 0)
        return error_add(err, r, "cannot use the database '%s'", path);
    /* On a full disk the daemon still starts, and shows what it has. */
    if (lineage_advance(db, &cause) < 0)
        log_warning("%s", cause.message);
    *ret_db = MOVE(db);
    return 0;
}

int db_open_to_read(const char *path, Db **ret_db, Error *err) {
    SCOPED(db_release) Db *db = xalloc(sizeof *db);

    int r = db_connect(db, path, SQLITE_OPEN_READONLY, err);
    if (r >= 0) {
        db_begin(db);
        r = db_inspect(db, &(int64_t){0}, err);
    }
    if (r < 0)
        return error_add(err, r, "cannot use the database '%s'", path);
    *ret_db = MOVE(db);
    return 0;
}

int db_copy(Db *db, const char *path, Error *err) {
    SCOPED(db_release) Db *copy = xalloc(sizeof *copy);

    int r = db_connect(copy, path, SQLITE_OPEN_READWRITE, err);
    if (r >= 0) {
        db_script(copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
        sqlite3_backup *backup = sqlite3_backup_init(copy->sqlite, "main", db->sqlite, "main");
        int status = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy->sqlite);
        (void) sqlite3_backup_finish(backup);
        if (status != SQLITE_DONE)
            r = error_set(err, status == SQLITE_FULL ? -ENOSPC : -EIO, "%s", sqlite3_errstr(status));
    }
    return r < 0 ? error_add(err, r, "cannot copy the database to '%s'", path) : 0;
}

void db_shrink(Db *db) {
    (void) sqlite3_db_release_memory(db->sqlite);
}

void db_close(Db *db) {
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_finalize(db->statements[i].prepared);
    free(db->statements);
    sqlite3_close(db->sqlite);
    free(db->path);
    free(db->log_path);
    free(db);
}
