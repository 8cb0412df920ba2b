#include "sandbox/service/charter.h"

#include "base/fs.h"
#include "base/log.h"
#include "sandbox/terms.h"

#define POOL_HERE "."
#define DATABASE "darn.db"
#define SAVE_INTERVAL_USEC (2 * USEC_PER_SEC)
/* darnd has this long to take a day's total into its database. */
#define DAYS_KEPT 90

struct Charter {
    const char *state;
    pthread_mutex_t mutex; /* Guards the rest. No other lock is taken under it. */
    struct stat seen;      /* darnd's file, when it was last read. */
    json_t *terms;         /* Replaced, never edited. May be NULL. */
    Error unreadable;
    json_t *usage;
    bool unsaved;
    uint64_t saved_usec;
};

static bool owns(const char *state, const char *name, uid_t uid) {
    SCOPED(memory_release) char *path = xformat("%s/%s", state, name);
    struct stat status;
    return lstat(path, &status) == 0 && status.st_uid == uid;
}

static bool is_trusted(const Charter *charter, uid_t uid) {
    return uid == 0 || uid == geteuid() ||
           ((owns(charter->state, ".", uid) || owns(charter->state, DATABASE, uid)) &&
            !terms_profile_of(charter->terms, uid));
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_ino == b->st_ino && a->st_size == b->st_size && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
           a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static void terms_follow(Charter *charter) {
    SCOPED(memory_release) char *path = xformat("%s/" TERMS_FILE, charter->state);
    SCOPED(json_release) json_t *terms = NULL;
    struct stat status;
    Error err = {0};

    if (lstat(path, &status) < 0 || (is_same_file(&status, &charter->seen) && charter->unreadable.code == 0))
        return;
    int r = terms_read(charter->state, TERMS_FILE, &terms, &status, &err);
    charter->seen = status;
    if (!is_trusted(charter, status.st_uid) || (status.st_mode & 022)) {
        log_warning("ignoring '%s', which others than root and darnd's user could have written", path);
        return;
    }
    if (r >= 0 && !json_is_array(json_object_get(terms, "profiles")))
        r = error_set(&err, -EINVAL, "'%s' is not as darnd writes it", path);
    charter->unreadable = err;
    if (r < 0)
        return;
    json_decref(charter->terms);
    charter->terms = MOVE(terms);
    if (terms_write(POOL_HERE, TERMS_FILE, charter->terms, &err) < 0)
        log_warning("%s", err.message);
}

static void usage_save(Charter *charter) {
    int64_t oldest = (int64_t) (realtime_usec() / USEC_PER_DAY) - DAYS_KEPT;
    const char *name, *day;
    json_t *days, *usec;
    void *next;
    Error err = {0};

    json_object_foreach (charter->usage, name, days)
        json_object_foreach_safe (days, next, day, usec) {
            if (strtoll(day, NULL, 10) < oldest)
                json_object_del(days, day);
        }
    charter->saved_usec = monotonic_usec();
    charter->unsaved = terms_write(POOL_HERE, TERMS_USAGE_FILE, charter->usage, &err) < 0 ||
                       terms_write(charter->state, TERMS_USAGE_FILE, charter->usage, &err) < 0;
    if (charter->unsaved)
        log_warning("cannot store the profiles' usage: %s", err.message);
}

static int copy_read(const char *file, json_t **ret_document, Error *err) {
    Error cause = {0};
    int r = terms_read(POOL_HERE, file, ret_document, NULL, &cause);
    return r < 0 && r != -ENOENT ? error_set(err, r, "in the sandbox pool: %s", cause.message) : 0;
}

int charter_open(const char *state, Charter **ret_charter, Error *err) {
    Charter *charter = *ret_charter = xalloc(sizeof *charter);

    *charter = (Charter){.state = state, .mutex = PTHREAD_MUTEX_INITIALIZER};
    int r = copy_read(TERMS_FILE, &charter->terms, err);
    if (r < 0 || (r = copy_read(TERMS_USAGE_FILE, &charter->usage, err)) < 0)
        return r;
    charter->usage = charter->usage ?: json_object();
    terms_follow(charter);
    return 0;
}

void charter_free(Charter *charter) {
    if (!charter)
        return;
    if (charter->unsaved)
        usage_save(charter);
    json_decref(charter->terms);
    json_decref(charter->usage);
    free(charter);
}

bool charter_trusts(Charter *charter, uid_t uid) {
    HOLD(&charter->mutex);
    return is_trusted(charter, uid);
}

int charter_profile(Charter *charter, uid_t uid, json_t **ret_profile, Error *err) {
    if (uid == 0 || uid == geteuid())
        return 0;

    HOLD(&charter->mutex);
    terms_follow(charter);
    if (charter->unreadable.code != 0 && !is_trusted(charter, uid))
        return error_set(err, -EIO, "cannot tell who is bound to a profile, until darnd is reloaded: %s",
                         charter->unreadable.message);
    *ret_profile = json_incref(terms_profile_of(charter->terms, uid));
    return 0;
}

static json_t *terms_get(Charter *charter) {
    HOLD(&charter->mutex);
    terms_follow(charter);
    return json_incref(charter->terms);
}

void charter_secrets(Charter *charter, Strings *out) {
    SCOPED(json_release) json_t *terms = terms_get(charter);
    terms_secrets(terms, out);
}

void charter_charge(Charter *charter, const json_t *profile, uint64_t cpu_usec, bool settled) {
    const char *name = json_get_label(profile, "name");
    ShortText day = terms_today();

    HOLD(&charter->mutex);
    if (cpu_usec > 0) {
        if (!json_object_get(charter->usage, name))
            json_object_set_new(charter->usage, name, json_object());
        json_t *days = json_object_get(charter->usage, name);
        json_set_int(days, day.text, json_get_int(days, day.text) + (int64_t) cpu_usec);
        charter->unsaved = true;
    }
    if (charter->unsaved && (settled || monotonic_usec() - charter->saved_usec >= SAVE_INTERVAL_USEC))
        usage_save(charter);
}

int charter_check_budget(Charter *charter, const json_t *profile, Error *err) {
    const char *name = json_get_label(profile, "name");
    int64_t budget = json_get_int(profile, "daily_cpu_usec");
    ShortText day = terms_today();

    HOLD(&charter->mutex);
    int64_t used = json_get_int(json_object_get(charter->usage, name), day.text) +
                   json_get_int(json_object_get(profile, "charged"), day.text);
    if (budget == 0 || used < budget)
        return 0;
    return error_set(err, -EDQUOT, "the profile '%s' has used its daily %s of CPU time; it starts afresh at 00:00 UTC",
                     name, duration_text((uint64_t) budget).text);
}
