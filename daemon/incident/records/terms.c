#include "incident/records/terms.h"

#include <pwd.h>

#include "base/log.h"
#include "base/text.h"
#include "sandbox/terms.h"
#include "store/records/profile_usage.h"

static int64_t budget_of(const json_t *profile) {
    return json_get_int(json_object_get(profile, "daily"), "cpu");
}

static json_t *profile_terms(Db *db, const json_t *profile) {
    const char *name = json_get_label(profile, "name");
    json_t *limits = json_deep_copy(json_object_get(profile, "limits")) ?: json_object();
    json_t *users = json_array(), *uids = json_array();

    json_object_set(limits, "ttl", json_object_get(profile, "ttl"));
    json_object_set(limits, "runtime", json_object_get(json_object_get(profile, "runtime"), "untrusted"));
    FOR_EACH_ITEM (user, json_object_get(profile, "bound")) {
        const struct passwd *entry = getpwnam(json_string_value(user));
        /* darnd's repairs are not the profile's, and its user could write other terms anyway. */
        if (entry && entry->pw_uid == geteuid())
            continue;
        json_array_append(users, user);
        if (entry)
            json_array_append_new(uids, json_integer(entry->pw_uid));
    }
    json_t *terms = json_pack("{s:s, s:o, s:o, s:b, s:o, s:O, s:O, s:O}", "name", name, "users", users, "uids", uids,
                              "writes", text_equal(json_get_text(profile, "access"), "write"), "limits", limits,
                              "network", json_object_get(profile, "network"), "folders",
                              json_object_get(profile, "folders"), "sandboxes", json_object_get(profile, "sandboxes"));
    if (budget_of(profile) > 0) {
        json_set_int(terms, "daily_cpu_usec", budget_of(profile));
        json_object_set_new(terms, "charged",
                            json_pack("{s:I}", terms_today().text, (json_int_t) profile_cpu_charged_here(db, name)));
    }
    return terms;
}

int terms_publish(Db *db, const json_t *config, const char *state, Error *err) {
    SCOPED(json_release)
    json_t *terms = json_pack("{s:O*, s:[]}", "secret_files", json_object_get(config, "secret_files"), "profiles");

    db_begin(db);
    FOR_EACH_PAIR (name, profile, json_object_get(config, "profiles"))
        if (json_array_size(json_object_get(profile, "bound")) > 0)
            json_array_append_new(json_object_get(terms, "profiles"), profile_terms(db, profile));
    int r = db_commit(db, err);
    if (r >= 0)
        r = terms_write(state, TERMS_FILE, terms, err);
    return r < 0 ? error_add(err, r, "cannot tell darn-sandboxd about secrets and profiles") : 0;
}

void terms_renew(Db *db, const json_t *config, const char *state) {
    Error err = {0};

    FOR_EACH_PAIR (name, profile, json_object_get(config, "profiles")) {
        if (budget_of(profile) == 0 || json_array_size(json_object_get(profile, "bound")) == 0)
            continue;
        if (terms_publish(db, config, state, &err) < 0)
            log_warning("%s", err.message);
        return;
    }
}
