#include "sandbox/service/policy.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/allow.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/sandbox_bounds.h"
#include "base/text.h"

#define POLICY_LIMIT (256 * KIB)
#define PIB (GIB * MIB)

typedef enum Unit { UNIT_BYTES, UNIT_USEC, UNIT_COUNT, UNIT_MILLI } Unit;

static const struct Number {
    const char *key;
    Unit unit;
    uint64_t least, most;
} numbers[] = {
    [POLICY_MEMORY] = {"memory", UNIT_BYTES, 8 * MIB, PIB},
    [POLICY_DISK] = {"disk", UNIT_BYTES, MIB, PIB},
    [POLICY_OUTPUT] = {"output", UNIT_BYTES, 1, PIB},
    [POLICY_PIDS] = {"pids", UNIT_COUNT, 4, 4194304},
    [POLICY_CPUS] = {"cpus", UNIT_MILLI, 10, 4096000},
    [POLICY_TTL] = {"ttl", UNIT_USEC, USEC_PER_MSEC, 3660 * USEC_PER_DAY},
    [POLICY_HIBERNATE] = {"hibernate", UNIT_USEC, USEC_PER_SEC, 3660 * USEC_PER_DAY},
};

#define FOR_EACH_NUMBER(name)                                                                                          \
    for (const struct Number *(name) = numbers; (name) < numbers + COUNT_OF(numbers); (name)++)

uint64_t policy_number(const json_t *policy, PolicyNumber which) {
    return (uint64_t) json_get_int(policy, numbers[which].key);
}

static ShortText number_text(const struct Number *number, uint64_t value) {
    ShortText result;
    if (number->unit == UNIT_BYTES)
        return size_text(value);
    if (number->unit == UNIT_USEC)
        return duration_text(value);
    snprintf(result.text, sizeof result.text, "%.10g", (double) value / (number->unit == UNIT_MILLI ? 1000 : 1));
    return result;
}

static int network_check(const json_t *network, Error *err) {
    SCOPED(allow_release) AllowList list = {0};
    int r = json_is_array(network) ? allow_parse(network, &list, err) : error_set(err, -EINVAL, "it must be a list");
    return r < 0 ? error_add(err, r, "'network'") : 0;
}

static int secret_files_check(const json_t *paths, Error *err) {
    bool valid = json_is_array(paths);
    FOR_EACH_ITEM (path, paths)
        valid = valid && path_is_clean(text_after(json_string_value(path) ?: "", "/") ?: "");
    return valid ? 0 : error_set(err, -EINVAL, "'secret_files' must be a list of plain, absolute paths");
}

static int env_check(json_t *env, Error *err) {
    if (!json_is_object(env))
        return error_set(err, -EINVAL, "'env' must map names to text");
    FOR_EACH_PAIR (name, value, env) {
        if (!*name || strchr(name, '=') || !json_is_string(value))
            return error_set(err, -EINVAL, "'%.100s' in 'env' must be a name without '=', set to text", name);
    }
    return 0;
}

static bool is_between(const json_t *value, int64_t least, int64_t most) {
    return json_integer_value(value) >= least && json_integer_value(value) <= most;
}

static int hosts_check(const json_t *names, Error *err) {
    bool valid = json_is_array(names);
    FOR_EACH_ITEM (name, names)
        valid = valid && text_is_name(json_string_value(name) ?: "");
    return valid ? 0 : error_set(err, -EINVAL, "'hosts' must be a list of names");
}

static int service_key_check(const char *key, json_t *value, Error *err) {
    const char *text = json_string_value(value);

    if (TEXT_IS_ANY(key, "name", "user"))
        return text && text_is_name(text) ? 0 : error_set(err, -EINVAL, "'%s' must be a name", key);
    if (TEXT_IS_ANY(key, "run", "init", "seed", "directory"))
        return text_empty(text) ? error_set(err, -EINVAL, "'%s' must be text", key) : 0;
    if (text_equal(key, "ready"))
        return !text_empty(text) ||
                       (is_between(value, 1, UINT16_MAX) && json_integer_value(value) != SANDBOX_PROXY_PORT)
                   ? 0
                   : error_set(err, -EINVAL, "'ready' must be a command, or a port other than %d", SANDBOX_PROXY_PORT);
    if (text_equal(key, "timeout"))
        return is_between(value, USEC_PER_MSEC, USEC_PER_DAY)
                   ? 0
                   : error_set(err, -EINVAL, "'timeout' must be from 1ms to 1d");
    if (text_equal(key, "env"))
        return env_check(value, err);
    if (text_equal(key, "privileged"))
        return json_is_boolean(value) ? 0 : error_set(err, -EINVAL, "'privileged' must be true or false");
    if (text_equal(key, "hosts"))
        return hosts_check(value, err);
    return error_set(err, -EINVAL, "unknown key '%.100s'", key);
}

static int services_check(const json_t *services, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    if (!json_is_array(services) || json_array_size(services) > SANDBOX_SERVICE_LIMIT)
        return error_set(err, -EINVAL, "'services' must be a list of at most %d", SANDBOX_SERVICE_LIMIT);
    FOR_EACH_ITEM (service, services) {
        const char *name = json_get_text(service, "name");
        if (!name || !json_object_get(service, "run") || strings_contain(&names, name))
            return error_set(err, -EINVAL, "each service needs 'run', and a 'name' of its own");
        strings_add(&names, name);
        FOR_EACH_PAIR (key, value, service)
            if (service_key_check(key, value, err) < 0)
                return error_add(err, -EINVAL, "service '%.64s'", name);
    }
    return 0;
}

static int entry_check(const char *key, json_t *value, Error *err) {
    const char *text = json_string_value(value);
    FOR_EACH_NUMBER(number) {
        uint64_t given = (uint64_t) json_integer_value(value);
        if (!text_equal(key, number->key))
            continue;
        if (given >= number->least && given <= number->most)
            return 0;
        return error_set(err, -EINVAL, "'%s' must be a number from %s to %s", key,
                         number_text(number, number->least).text, number_text(number, number->most).text);
    }
    if (text_equal(key, "runtime"))
        return TEXT_IS_ANY(text, "crun", "runsc") ? 0 : error_set(err, -EINVAL, "'runtime' must be crun or runsc");
    if (text_equal(key, "rootfs"))
        return text && text_is_name(text)
                   ? 0
                   : error_set(err, -EINVAL, "'rootfs' must be a name from the sandbox service's configuration");
    if (text_equal(key, "network"))
        return network_check(value, err);
    if (text_equal(key, "secret_files"))
        return secret_files_check(value, err);
    if (text_equal(key, "env"))
        return env_check(value, err);
    if (text_equal(key, "services"))
        return services_check(value, err);
    return error_set(err, -EINVAL,
                     "unknown key '%.100s': a policy has memory, disk, pids, cpus, ttl, hibernate, output, runtime, "
                     "rootfs, network, secret_files, env and services",
                     key);
}

int policy_check(const json_t *policy, Error *err) {
    if (!json_is_object(policy) || json_dumpb(policy, NULL, 0, JSON_COMPACT) > POLICY_LIMIT)
        return error_set(err, -EINVAL, "a policy must be an object of at most %s", size_text(POLICY_LIMIT).text);
    FOR_EACH_PAIR (key, value, policy) {
        int r = entry_check(key, value, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int policy_convert(json_t *policy, Error *err) {
    FOR_EACH_NUMBER(number) {
        const json_t *value = json_object_get(policy, number->key);
        const char *text = json_string_value(value);
        double amount = json_number_value(value);
        uint64_t result = 0;
        int r = 0;

        if (!value || number->unit == UNIT_COUNT || (number->unit == UNIT_BYTES && !text))
            continue;
        if (number->unit == UNIT_MILLI)
            result = amount > 0 && amount < 1e9 ? (uint64_t) (amount * 1000 + 0.5) : 0;
        else if (!text)
            r = error_set(err, -EINVAL, "write it with a unit, such as \"1h\"");
        else
            r = (number->unit == UNIT_BYTES ? size_parse : duration_parse)(text, &result, err);
        if (r < 0)
            return error_add(err, r, "'%s'", number->key);
        json_set_int(policy, number->key, (int64_t) result);
    }
    return 0;
}

void policy_merge(json_t *policy, const json_t *wanted) {
    SCOPED(json_release) json_t *copy = json_deep_copy(wanted);
    if (copy)
        json_object_update_recursive(policy, copy);
}

int policy_check_within(const json_t *wanted, const json_t *bound, const char *whose, Error *err) {
    FOR_EACH_NUMBER(number) {
        uint64_t asked = (uint64_t) json_get_int(wanted, number->key),
                 most = (uint64_t) json_get_int(bound, number->key);
        if (most > 0 && asked > most)
            return error_set(err, -EPERM, "'%s' of %s is above %s, which is %s", number->key,
                             number_text(number, asked).text, whose, number_text(number, most).text);
    }
    if (text_equal(json_get_text(wanted, "runtime"), "crun") && text_equal(json_get_text(bound, "runtime"), "runsc"))
        return error_set(err, -EPERM, "'runtime' crun isolates less than %s, which is runsc", whose);
    return 0;
}

void policy_clamp(json_t *policy, const json_t *ceilings) {
    FOR_EACH_NUMBER(number) {
        uint64_t value = (uint64_t) json_get_int(policy, number->key),
                 most = (uint64_t) json_get_int(ceilings, number->key);
        if (most > 0 && (value == 0 || value > most))
            json_set_int(policy, number->key, (int64_t) most);
    }
    if (text_equal(json_get_text(ceilings, "runtime"), "runsc"))
        json_set_text(policy, "runtime", "runsc");
}

json_t *policy_network_within(const json_t *network, const json_t *bound) {
    json_t *kept = json_array();
    FOR_EACH_ITEM (entry, network) {
        SCOPED(json_release) json_t *one = json_pack("[O]", entry);
        if (allow_check_narrower(bound, one, IGNORE_ERROR("it is left out")) >= 0)
            json_array_append(kept, entry);
    }
    return kept;
}

bool policy_starts_alike(const json_t *a, const json_t *b) {
    static const PolicyNumber limits[] = {POLICY_MEMORY, POLICY_DISK, POLICY_PIDS, POLICY_CPUS};

    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (policy_number(a, limits[i]) != policy_number(b, limits[i]))
            return false;
    return text_equal(json_get_text(a, "runtime") ?: "crun", json_get_text(b, "runtime") ?: "crun") &&
           text_equal(json_get_text(a, "rootfs"), json_get_text(b, "rootfs"));
}
