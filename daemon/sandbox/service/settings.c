#include "sandbox/service/settings.h"

#include "base/allow.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/utf8.h"
#include "sandbox/service/policy.h"

#define SANDBOXES_PER_USER 4096
#define DEFAULT_PIDS 4096

static int policy_take(const char *key, json_t *value, json_t **ret_policy, Error *err) {
    int r = policy_convert(value, err);
    if (r < 0 || (r = policy_check(value, err)) < 0)
        return error_add(err, r, "in '%s'", key);
    *ret_policy = json_incref(value);
    return 0;
}

static int rootfs_take(json_t *table, Settings *settings, Error *err) {
    if (!json_is_object(table))
        return error_set(err, -EINVAL, "'rootfs' must map names to absolute paths");
    FOR_EACH_PAIR (name, path, table) {
        if (!text_is_name(name) || !text_after(json_get_label(table, name), "/"))
            return error_set(err, -EINVAL, "'%.100s' in 'rootfs' must be a plain name, set to an absolute path", name);
    }
    settings->rootfs = json_incref(table);
    return 0;
}

static int entry_take(const char *key, json_t *value, Settings *settings, Error *err) {
    if (text_equal(key, "defaults"))
        return policy_take(key, value, &settings->defaults, err);
    if (text_equal(key, "ceilings"))
        return policy_take(key, value, &settings->ceilings, err);
    if (text_equal(key, "rootfs"))
        return rootfs_take(value, settings, err);
    if (text_equal(key, "criu")) {
        if (!text_after(json_string_value(value) ?: "", "/"))
            return error_set(err, -EINVAL, "'criu' must be the absolute path of the program");
        settings->criu = xstrdup(json_string_value(value));
        return 0;
    }
    if (text_equal(key, "system_packages")) {
        settings->no_system_packages = json_is_false(value);
        return json_is_boolean(value) ? 0 : error_set(err, -EINVAL, "'system_packages' must be true or false");
    }
    if (text_equal(key, "floor")) {
        int r = size_parse(json_string_value(value) ?: "", &settings->floor_bytes, err);
        return r < 0 || settings->floor_bytes == 0 ? error_set(err, -EINVAL, "'floor' must be a size, such as \"2G\"")
                                                   : 0;
    }
    if (!text_equal(key, "sandboxes_per_user"))
        return error_set(
            err, -EINVAL,
            "unknown key '%.100s': use defaults, ceilings, rootfs, criu, system_packages, floor or sandboxes_per_user",
            key);
    if (json_integer_value(value) < 1 || json_integer_value(value) > SANDBOXES_PER_USER)
        return error_set(err, -EINVAL, "'%s' must be a number from 1 to %d", key, SANDBOXES_PER_USER);
    settings->sandboxes_per_user = (size_t) json_integer_value(value);
    return 0;
}

static int settings_read(int fd, Settings *settings, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(json_release) json_t *document = NULL;
    struct stat status;
    const char *key;
    json_t *value;

    if (fstat(fd, &status) < 0 || (status.st_uid != 0 && status.st_uid != geteuid()) || (status.st_mode & 022))
        return error_set(err, -EPERM, "it must belong to root, and nobody else may be able to write it");
    int r = fd_read_all(fd, MIB, &text);
    if (r < 0)
        return r;
    buffer_consume(&text, utf8_bom_size(buffer_text(&text)));
    if ((r = json_parse(buffer_text(&text), text.size, &document, err)) < 0)
        return r;
    if (!json_is_object(document))
        return error_set(err, -EINVAL, "it must hold a JSON object");
    json_object_foreach (document, key, value) {
        if ((r = entry_take(key, value, settings, err)) < 0)
            return r;
    }

    for (const char *const *name = (const char *[]){"rootfs", "network", "env", NULL}; *name; name++)
        if (json_object_get(settings->ceilings, *name))
            return error_set(err, -EINVAL, "'%s' cannot have a ceiling", *name);
    r = policy_check_within(settings->defaults, settings->ceilings, "its ceiling", err);
    if (r < 0 || (r = settings_rootfs(settings, settings->defaults, &key, err)) < 0)
        return error_add(err, r, "in 'defaults'");
    return 0;
}

int settings_load(const char *path, Settings *ret_settings, Error *err) {
    *ret_settings = (Settings){.sandboxes_per_user = SANDBOXES_PER_USER};
    if (!path && !text_empty(getenv("DARN_SANDBOXD_CONFIG")))
        path = getenv("DARN_SANDBOXD_CONFIG");
    SCOPED(fd_release) int fd = open(path ?: SETTINGS_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    /* A rootless service grants nothing that its user lacks, so it can do without a file that is closed to them. */
    if (fd < 0 && !path && (errno == ENOENT || errno == EACCES))
        return 0;
    int r = fd < 0 ? -errno : settings_read(fd, ret_settings, err);
    return r < 0 ? error_add(err, r, "cannot use '%s'", path ?: SETTINGS_FILE) : 0;
}

void settings_release(Settings *settings) {
    json_release(&settings->defaults);
    json_release(&settings->ceilings);
    json_release(&settings->rootfs);
    free(MOVE(settings->criu));
}

int settings_rootfs(const Settings *settings, const json_t *policy, const char **ret_path, Error *err) {
    const char *name = json_get_text(policy, "rootfs");
    *ret_path = name ? json_get_text(settings->rootfs, name) : NULL;
    if (name && !*ret_path)
        return error_set(err, -ENOENT, "the sandbox service's configuration has no 'rootfs' named '%s'", name);
    return 0;
}

static int fork_check(const json_t *parent, const json_t *wanted, Error *err) {
    const char *rootfs = json_get_text(wanted, "rootfs");
    if (rootfs && !text_equal(rootfs, json_get_text(parent, "rootfs")))
        return error_set(err, -EPERM, "a fork cannot change its parent's 'rootfs'");
    if (json_object_get(wanted, "secret_files"))
        return error_set(err, -EPERM, "a fork cannot change its parent's 'secret_files'");
    int r = allow_check_narrower(json_object_get(parent, "network"), json_object_get(wanted, "network"), err);
    if (r < 0)
        return error_add(err, r, "'network'");
    return policy_check_within(wanted, parent, "the parent's", err);
}

int settings_policy(const Settings *settings, const json_t *parent, const json_t *wanted, json_t **ret_policy,
                    Error *err) {
    SCOPED(json_release) json_t *policy = json_object();
    const char *rootfs;

    int r = wanted ? policy_check(wanted, err) : 0;
    if (r < 0 || (parent && (r = fork_check(parent, wanted, err)) < 0) ||
        (r = policy_check_within(wanted, settings->ceilings, "this host's ceiling", err)) < 0)
        return r;
    /* Even with no settings, one runaway command must leave the host able to work. */
    if (!parent) {
        json_set_int(policy, "memory", (int64_t) sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2);
        json_set_int(policy, "pids", DEFAULT_PIDS);
    }
    policy_merge(policy, parent ?: settings->defaults);
    policy_merge(policy, wanted);
    policy_clamp(policy, settings->ceilings);
    if ((r = policy_check(policy, err)) < 0 || (r = settings_rootfs(settings, policy, &rootfs, err)) < 0)
        return r;
    *ret_policy = MOVE(policy);
    return 0;
}
