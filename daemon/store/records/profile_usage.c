#include "store/records/profile_usage.h"

#include "base/quantity.h"
#include "sandbox/terms.h"
#include "store/query.h"

#define SQL_OF_PROFILE "profile IN (?1, ?1 || '" PROFILE_BOUND_ROWS "')"

static int64_t today(void) {
    return (int64_t) (realtime_usec() / USEC_PER_DAY);
}

void profile_charge(Db *db, const char *name, const ProfileCharge *charge) {
    db_run(db,
           "INSERT INTO profile_usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?9, ?10) ON CONFLICT DO UPDATE SET"
           " cpu_usec = min(cpu_usec + ?3, ?8), network_bytes = min(network_bytes + ?4, ?8),"
           " commands = min(commands + ?5, ?8), sandboxes = min(sandboxes + ?6, ?8), submissions = submissions + ?7,"
           " disk_bytes = min(disk_bytes + ?9, ?8), peak_memory = max(peak_memory, ?10)",
           DB_TEXT(name), DB_INT(today()), DB_INT(charge->cpu_usec), DB_INT(charge->network_bytes),
           DB_INT(charge->commands), DB_INT(charge->sandboxes), DB_INT(charge->submissions),
           DB_INT(PROFILE_CHARGE_LIMIT), DB_INT(charge->disk_bytes), DB_INT(charge->peak_memory));
}

void profile_usage_import(Db *db, const char *state) {
    SCOPED(json_release) json_t *usage = NULL;
    struct stat status = {0};

    /* The service enforces the budget from its own copy, so a file that is not its own is merely passed over. */
    if (terms_read(state, TERMS_USAGE_FILE, &usage, &status, IGNORE_ERROR("there may be none")) < 0 ||
        status.st_uid != 0)
        return;
    FOR_EACH_PAIR (name, days, usage)
        FOR_EACH_PAIR (day, usec, days)
            db_run(db,
                   "INSERT INTO profile_usage VALUES (?1 || '" PROFILE_BOUND_ROWS "', ?2, ?3, 0, 0, 0, 0, 0, 0)"
                   " ON CONFLICT DO UPDATE SET cpu_usec = ?3 WHERE cpu_usec < ?3",
                   DB_TEXT(name), DB_INT(strtoll(day, NULL, 10)), DB_INT(json_integer_value(usec)));
}

int64_t profile_cpu_charged_here(Db *db, const char *name) {
    return db_number(db, "SELECT cpu_usec FROM profile_usage WHERE profile = ? AND day = ?", DB_TEXT(name),
                     DB_INT(today()));
}

char *profile_exhaustion(Db *db, const json_t *profile) {
    const char *name = json_get_label(profile, "name");
    int64_t budget = json_get_int(json_object_get(profile, "daily"), "cpu");

    if (budget == 0 ||
        budget > db_number(db, "SELECT sum(cpu_usec) FROM profile_usage WHERE " SQL_OF_PROFILE " AND day = ?2",
                           DB_TEXT(name), DB_INT(today())))
        return NULL;
    return xformat("the profile '%s' has used its daily %s of CPU time; it starts afresh at 00:00 UTC", name,
                   duration_text((uint64_t) budget).text);
}

int64_t profile_submissions_today(Db *db, const char *name) {
    return db_number(db, "SELECT submissions FROM profile_usage WHERE profile = ? AND day = ?", DB_TEXT(name),
                     DB_INT(today()));
}

static json_t *usage_since(Db *db, const char *name, int64_t day) {
    json_t *usage = db_row(db,
                           "SELECT sum(cpu_usec) AS cpu_usec, coalesce(sum(network_bytes), 0) AS network_bytes,"
                           " coalesce(sum(disk_bytes), 0) AS disk_bytes, coalesce(max(peak_memory), 0) AS peak_memory,"
                           " coalesce(sum(commands), 0) AS commands, coalesce(sum(sandboxes), 0) AS sandboxes,"
                           " coalesce(sum(submissions), 0) AS submissions FROM profile_usage WHERE " SQL_OF_PROFILE
                           " AND day >= ?2",
                           DB_TEXT(name), DB_INT(day));

    json_object_set_new(usage, "cpu_seconds", json_real((double) json_get_int(usage, "cpu_usec") / 1e6));
    json_object_del(usage, "cpu_usec");
    return usage;
}

static json_t *seconds_of(const json_t *holder, const char *key) {
    int64_t usec = json_get_int(holder, key);
    return usec ? json_integer(usec / (int64_t) USEC_PER_SEC) : json_null();
}

json_t *profile_view(Db *db, const json_t *profile) {
    static const char *const shown[] = {"name", "access", "projects", "folders", "network", "sandboxes"};
    const json_t *daily = json_object_get(profile, "daily");
    const char *name = json_get_label(profile, "name");
    SCOPED(memory_release) char *exhaustion = profile_exhaustion(db, profile);
    json_t *view = json_object(), *routes = json_array();

    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_object_set(view, shown[i], json_object_get(profile, shown[i]));
    FOR_EACH_ITEM (route, json_object_get(profile, "routes"))
        json_array_append(routes, json_object_get(route, "name"));
    json_object_set_new(view, "routes", routes);
    json_set_text(view, "runtime", json_get_text(json_object_get(profile, "runtime"), "untrusted"));
    json_object_set_new(view, "limits", json_incref(json_object_get(profile, "limits")) ?: json_object());
    json_object_set_new(view, "ttl_seconds", seconds_of(profile, "ttl"));
    json_object_set_new(view, "daily",
                        json_pack("{s:o, s:O}", "cpu_seconds", seconds_of(daily, "cpu"), "submissions",
                                  json_object_get(daily, "submissions")));
    json_object_set_new(view, "today", usage_since(db, name, today()));
    json_object_set_new(view, "total", usage_since(db, name, 0));
    json_set_text(view, "exhausted", exhaustion);
    return view;
}
