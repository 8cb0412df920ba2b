#include "cli/sandbox/policy_options.h"

#include <ctype.h>
#include <time.h>

#include "base/allow.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"

enum { PIDS_LIMIT = 4194304, CPUS_LIMIT = 4096, COMMAND_LIMIT = 64 * 1024 };

static int text_read(const char *text, json_t **ret_value, Error *err) {
    *ret_value = json_string(text);
    return *ret_value ? 0 : error_set(err, -EINVAL, "it is not valid UTF-8");
}

static int size_read(const char *text, json_t **ret_value, Error *err) {
    uint64_t bytes = 0;

    int r = size_parse(text, &bytes, err);
    *ret_value = json_integer((json_int_t) bytes);
    return r < 0 || bytes > 0 ? r : error_set(err, -EINVAL, "it must be more than 0");
}

static int pids_read(const char *text, json_t **ret_value, Error *err) {
    int64_t count = 0;

    int r = argument_integer("it", text, 1, PIDS_LIMIT, &count, err);
    *ret_value = json_integer(count);
    return r;
}

static int cpus_read(const char *text, json_t **ret_value, Error *err) {
    char *end = NULL;
    double cores = strtod(text, &end);

    if (*end || text[strspn(text, "0123456789.")] || cores < 0.01 || cores > CPUS_LIMIT)
        return error_set(err, -EINVAL, "'%.60s' is not a number of cores from 0.01 to %d", text, CPUS_LIMIT);
    *ret_value = json_integer((json_int_t) (cores * 1000 + 0.5));
    return 0;
}

static int runtime_read(const char *text, json_t **ret_value, Error *err) {
    if (!text_equal(text, "crun") && !text_equal(text, "runsc"))
        return error_set(err, -EINVAL, "'%.60s' is neither crun nor runsc", text);
    return text_read(text, ret_value, err);
}

static int rootfs_read(const char *text, json_t **ret_value, Error *err) {
    bool is_image = strpbrk(text, ":/") && isalnum((unsigned char) *text) && !strpbrk(text, " \t\r\n");

    if (!text_is_name(text) && !is_image)
        return error_set(err, -EINVAL,
                         "'%.60s' is not a name from the service's configuration, nor an image such as debian:12",
                         text);
    return text_read(text, ret_value, err);
}

static int images_read(const char *text, json_t **ret_value, Error *err) {
    SCOPED(memory_release) char *host = xstrndup(text, strcspn(text, "/"));

    if (!endpoint_parse(host, &(Endpoint){0}) || strstr(text, "//"))
        return error_set(err, -EINVAL, "'%.60s' is not HOST or HOST/NAMESPACE", text);
    return text_read(text, ret_value, err);
}

/* A date alone means its end. */
static int date_read(const char *text, json_t **ret_value, Error *err) {
    SCOPED(memory_release) char *whole = xformat("%s%s", text, strchr(text, 'T') ? "" : "T23:59:59Z");
    struct tm given = {0};
    char moment[32];

    if (text_equal(text, "now"))
        return text_read(text, ret_value, err);
    const char *end = strptime(whole, "%Y-%m-%dT%H:%M:%S%z", &given);
    int day = given.tm_mday;
    time_t offset = given.tm_gmtoff, seconds = timegm(&given) - offset;
    if (!end || *end || given.tm_mday != day || seconds < 0 ||
        !strftime(moment, sizeof moment, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &given)))
        return error_set(err, -EINVAL, "'%.60s' is not a date such as 2024-05-31, 2024-05-31T12:00:00Z or now", text);
    return text_read(moment, ret_value, err);
}

static int allow_read(const char *text, json_t **ret_value, Error *err) {
    int r = allow_check(text, err);
    return r < 0 ? r : text_read(text, ret_value, err);
}

static int expose_read(const char *text, json_t **ret_value, Error *err) {
    SCOPED(memory_release) char *path = path_absolute(text);

    if (access(path, R_OK) < 0)
        return error_add(err, -errno, "cannot read '%s'", text);
    return text_read(path, ret_value, err);
}

static int variable_add(const char *text, json_t *out, Error *err) {
    SCOPED(memory_release) char *name = xstrndup(text, strcspn(text, "="));
    const char *value = text[strlen(name)] ? text + strlen(name) + 1 : getenv(name);
    bool plain = *name && !isdigit((unsigned char) *name);

    for (const char *at = name; *at; at++)
        plain = plain && (isalnum((unsigned char) *at) || *at == '_');
    if (!plain)
        return error_set(err, -EINVAL, "--env: '%.60s' is not a variable's name", name);
    if (!value)
        return error_set(err, -EINVAL, "--env: %.60s is not set; give it a value with NAME=VALUE", name);
    if (!json_object_get(out, "env"))
        json_object_set_new(out, "env", json_object());
    if (json_object_set_new(json_object_get(out, "env"), name, json_string(value)) < 0)
        return error_set(err, -EINVAL, "--env: the value of %.60s is not valid UTF-8", name);
    return 0;
}

static int option_read(const GivenOption *given, json_t *out, Error *err) {
    static const struct {
        const char *name;
        int (*read)(const char *text, json_t **ret_value, Error *err);
    } readers[] = {
        {"memory", size_read},   {"disk", size_read},    {"output", size_read},     {"pids", pids_read},
        {"cpus", cpus_read},     {"allow", allow_read},  {"runtime", runtime_read}, {"rootfs", rootfs_read},
        {"expose", expose_read}, {"include", text_read}, {"images", images_read},   {"as-of", date_read},
    };
    const char *name = given->option->name;

    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        SCOPED(json_release) json_t *value = NULL;
        if (!text_equal(readers[i].name, name))
            continue;
        if (readers[i].read(given->value, &value, err) < 0)
            return error_add(err, -EINVAL, "--%s", name);
        if (json_object_get(out, name))
            json_array_append(json_object_get(out, name), value);
        else
            json_object_set_new(out, name, json_pack(given->option->repeats ? "[O]" : "O", value));
    }
    return text_equal(name, "env") ? variable_add(given->value, out, err) : 0;
}

int policy_options_read(const Invocation *call, json_t *out, Error *err) {
    int r = 0;

    for (const char *const *name = (const char *[]){"ttl", "hibernate", NULL}; r >= 0 && *name; name++) {
        uint64_t usec = 0;
        r = option_duration(call, *name, &usec, err);
        if (usec > 0)
            json_set_int(out, *name, (int64_t) usec);
    }
    for (size_t i = 0; r >= 0 && i < call->given_count; i++)
        r = option_read(&call->given[i], out, err);
    if (r >= 0 && json_array_size(json_object_get(out, "allow")) > ALLOW_ENTRY_LIMIT)
        return error_set(err, -EINVAL, "--allow is given more than %d times", ALLOW_ENTRY_LIMIT);
    return r;
}

int option_duration(const Invocation *call, const char *name, uint64_t *ret_usec, Error *err) {
    const char *given = invocation_value(call, name);

    if (given && duration_parse(given, ret_usec, err) < 0)
        return error_add(err, -EINVAL, "--%s", name);
    return given && *ret_usec == 0 ? error_set(err, -EINVAL, "--%s must be longer than 0", name) : 0;
}

int option_directory(const char *given, json_t *spec, Error *err) {
    SCOPED(fd_release) int fd = open(given, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return error_set(err, -EINVAL, "cannot open the folder '%s': %s", given, strerror(errno));
    SCOPED(memory_release) char *directory = path_absolute(given);
    json_object_set_new(spec, "directory", json_bytes(directory, strlen(directory)));
    return 0;
}

int option_command_check(const char *what, const char *command, Error *err) {
    SCOPED(json_release) json_t *text = json_string(command);

    if (!command[strspn(command, " \t\r\n")])
        return error_set(err, -EINVAL, "%s needs a command", what);
    if (strlen(command) > COMMAND_LIMIT)
        return error_set(err, -EINVAL, "the command of %s is longer than 64 KiB", what);
    return text ? 0 : error_set(err, -EINVAL, "the command of %s is not valid UTF-8", what);
}

int recipe_options_read(const Invocation *call, json_t *project, Error *err) {
    const char *check = invocation_value(call, "check"), *setup = invocation_value(call, "setup");
    uint64_t timeout_usec = 0;

    int r = check ? option_command_check("--check", check, err) : 0;
    if (r >= 0 && !text_empty(setup))
        r = option_command_check("--setup", setup, err);
    if (r >= 0)
        r = option_duration(call, "timeout", &timeout_usec, err);
    if (r < 0)
        return r;
    if (timeout_usec > 0)
        json_set_int(project, "timeout", (int64_t) timeout_usec);
    if (check)
        json_object_set_new(project, "checks", json_pack("[{s:s, s:s}]", "name", "check", "run", check));
    if (setup)
        json_set_text(project, "setup", setup);
    return 0;
}
