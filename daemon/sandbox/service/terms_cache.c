#include "sandbox/service/terms_cache.h"

#include "base/log.h"
#include "sandbox/terms.h"

#define POOL_HERE "."
#define DATABASE "darn.db"
#define SAVE_INTERVAL_USEC (2 * USEC_PER_SEC)
/* darnd has this long to take a day's total into its database. */
#define DAYS_KEPT 90

struct TermsCache {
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

static bool is_trusted(const TermsCache *cache, uid_t uid) {
    return uid == 0 || uid == geteuid() ||
           ((owns(cache->state, ".", uid) || owns(cache->state, DATABASE, uid)) &&
            !terms_profile_of(cache->terms, uid));
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_ino == b->st_ino && a->st_size == b->st_size && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
           a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static void terms_follow(TermsCache *cache) {
    SCOPED(memory_release) char *path = xformat("%s/" TERMS_FILE, cache->state);
    SCOPED(json_release) json_t *terms = NULL;
    struct stat status;
    Error err = {0};

    if (lstat(path, &status) < 0 || (is_same_file(&status, &cache->seen) && cache->unreadable.code == 0))
        return;
    int r = terms_read(cache->state, TERMS_FILE, &terms, &status, &err);
    cache->seen = status;
    if (!is_trusted(cache, status.st_uid) || (status.st_mode & 022)) {
        log_warning("ignoring '%s', which others than root and darnd's user could have written", path);
        return;
    }
    if (r >= 0 && !json_is_array(json_object_get(terms, "profiles")))
        r = error_set(&err, -EINVAL, "'%s' is not as darnd writes it", path);
    cache->unreadable = err;
    if (r < 0)
        return;
    json_decref(cache->terms);
    cache->terms = MOVE(terms);
    if (terms_write(POOL_HERE, TERMS_FILE, cache->terms, &err) < 0)
        log_warning("%s", err.message);
}

static void usage_save(TermsCache *cache) {
    int64_t oldest = (int64_t) (realtime_usec() / USEC_PER_DAY) - DAYS_KEPT;
    const char *day;
    json_t *usec;
    void *next;
    Error err = {0};

    FOR_EACH_PAIR (name, days, cache->usage)
        json_object_foreach_safe (days, next, day, usec) {
            if (strtoll(day, NULL, 10) < oldest)
                json_object_del(days, day);
        }
    cache->saved_usec = monotonic_usec();
    cache->unsaved = terms_write(POOL_HERE, TERMS_USAGE_FILE, cache->usage, &err) < 0 ||
                     terms_write(cache->state, TERMS_USAGE_FILE, cache->usage, &err) < 0;
    if (cache->unsaved)
        log_warning("cannot store the profiles' usage: %s", err.message);
}

static int copy_read(const char *file, json_t **ret_document, Error *err) {
    Error cause = {0};
    int r = terms_read(POOL_HERE, file, ret_document, NULL, &cause);
    return r < 0 && r != -ENOENT ? error_set(err, r, "in the sandbox pool: %s", cause.message) : 0;
}

int terms_cache_open(const char *state, TermsCache **ret_cache, Error *err) {
    TermsCache *cache = *ret_cache = xalloc(sizeof *cache);

    *cache = (TermsCache){.state = state, .mutex = PTHREAD_MUTEX_INITIALIZER};
    int r = copy_read(TERMS_FILE, &cache->terms, err);
    if (r < 0 || (r = copy_read(TERMS_USAGE_FILE, &cache->usage, err)) < 0)
        return r;
    cache->usage = cache->usage ?: json_object();
    terms_follow(cache);
    return 0;
}

void terms_cache_free(TermsCache *cache) {
    if (!cache)
        return;
    if (cache->unsaved)
        usage_save(cache);
    json_decref(cache->terms);
    json_decref(cache->usage);
    free(cache);
}

bool terms_cache_trusts(TermsCache *cache, uid_t uid) {
    HOLD(&cache->mutex);
    return is_trusted(cache, uid);
}

int terms_cache_profile(TermsCache *cache, uid_t uid, json_t **ret_profile, Error *err) {
    if (uid == 0 || uid == geteuid())
        return 0;

    HOLD(&cache->mutex);
    terms_follow(cache);
    if (cache->unreadable.code != 0 && !is_trusted(cache, uid))
        return error_set(err, -EIO, "cannot tell who is bound to a profile, until darnd is reloaded: %s",
                         cache->unreadable.message);
    *ret_profile = json_incref(terms_profile_of(cache->terms, uid));
    return 0;
}

void terms_cache_secrets(TermsCache *cache, Strings *out) {
    pthread_mutex_lock(&cache->mutex);
    terms_follow(cache);
    SCOPED(json_release) json_t *terms = json_incref(cache->terms);
    pthread_mutex_unlock(&cache->mutex);
    terms_secrets(terms, out);
}

void terms_cache_charge(TermsCache *cache, const json_t *profile, uint64_t cpu_usec, bool settled) {
    const char *name = json_get_label(profile, "name");
    ShortText day = terms_today();

    HOLD(&cache->mutex);
    if (cpu_usec > 0) {
        if (!json_object_get(cache->usage, name))
            json_object_set_new(cache->usage, name, json_object());
        json_t *days = json_object_get(cache->usage, name);
        json_set_int(days, day.text, json_get_int(days, day.text) + (int64_t) cpu_usec);
        cache->unsaved = true;
    }
    if (cache->unsaved && (settled || monotonic_usec() - cache->saved_usec >= SAVE_INTERVAL_USEC))
        usage_save(cache);
}

int terms_cache_check_budget(TermsCache *cache, const json_t *profile, Error *err) {
    const char *name = json_get_label(profile, "name");
    int64_t budget = json_get_int(profile, "daily_cpu_usec");
    ShortText day = terms_today();

    HOLD(&cache->mutex);
    int64_t used = json_get_int(json_object_get(cache->usage, name), day.text) +
                   json_get_int(json_object_get(profile, "charged"), day.text);
    if (budget == 0 || used < budget)
        return 0;
    return error_set(err, -EDQUOT, "the profile '%s' has used its daily %s of CPU time; it starts afresh at 00:00 UTC",
                     name, duration_text((uint64_t) budget).text);
}
