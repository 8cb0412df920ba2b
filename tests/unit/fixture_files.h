/* The files of tests/fixtures, and the outside samples. */
#pragma once

#include "base/fs.h"
#include "base/json.h"
#include "base/quantity.h"
#include "base/text.h"
#include "unit.h"

#define FIXTURES "tests/fixtures"

static inline Buffer fixture_read(const char *folder, const char *name) {
    SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
    Buffer text = {0};
    Error err = {0};

    if (file_read(AT_FDCWD, path, MIB, &text, &err) < 0)
        fail_msg("%s", err.message);
    return text;
}

static inline json_t *fixture_load(const char *name) {
    SCOPED(buffer_release) Buffer text = fixture_read(FIXTURES, name);
    json_t *value = json_loads(text.data, 0, NULL);

    assert_non_null(value);
    return value;
}

/* Their folder. Without one the test is skipped, in words that tests/run knows. */
static inline const char *outside_samples(void) {
    const char *folder = getenv("DARN_SAMPLES");

    if (text_empty(folder)) {
        print_message("NOT TESTED: DARN_SAMPLES names no folder of outside samples\n");
        skip();
    }
    return folder;
}
