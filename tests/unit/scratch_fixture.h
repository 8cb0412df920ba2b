/* A folder that is the current one for the length of a test, and assertions on text and JSON. */
#pragma once

#include "base/fs.h"
#include "base/json.h"
#include "unit.h"

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

static inline int scratch_enter(void **state) {
    char *path = xstrdup("/tmp/darn-unit-XXXXXX");
    *state = path;
    return mkdtemp(path) ? chdir(path) : -1;
}

static inline int scratch_leave(void **state) {
    SCOPED(memory_release) char *path = *state;
    return chdir("/") < 0 ? -1 : tree_remove(AT_FDCWD, path, &(Error){0});
}

static inline void scratch_write(const char *path, const char *data, size_t size) {
    SCOPED(fd_release) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(fd_write_all(fd, data, size), 0);
}

static inline void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("expected \"%s\" in: %s", part, text);
}

/* Parses JSON written with single quotes. The caller owns the result. */
static inline json_t *json_of(const char *text) {
    SCOPED(memory_release) char *strict = xstrdup(text);
    for (char *at = strict; (at = strchr(at, '\''));)
        *at = '"';
    json_t *value = json_loads(strict, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

static inline void assert_json(const json_t *actual, const char *expected) {
    SCOPED(json_release) json_t *wanted = json_of(expected);
    if (!json_equal(actual, wanted))
        fail_msg("expected %s\n but got %s", expected, json_dumps(actual, JSON_ENCODE_ANY));
}
