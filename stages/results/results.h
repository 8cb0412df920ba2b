/* Which tests ran and how they ended. All of it comes from a sandbox, so it is bounded and may be a lie. */
#pragma once

#include "base/json.h"

enum { RESULTS_LIMIT = 200000, RESULTS_ID_LIMIT = 1000, RESULTS_MESSAGE_LIMIT = 300, RESULTS_CAUSE_LIMIT = 1000 };

/* Of two outcomes under one id, the later in this list counts. */
typedef enum TestOutcome { TEST_PASSED, TEST_SKIPPED, TEST_FAILED } TestOutcome;

typedef struct TestCase {
    char *id;      /* One printable line. */
    char *message; /* Likewise; "" if there is none. */
    TestOutcome outcome;
    bool ambiguous; /* Several tests have this id. */
    char *cause;    /* What the output says of its failure beyond the message, as one line; or NULL. */
} TestCase;

/* Starts zeroed. */
typedef struct TestResults {
    TestCase *items; /* Sorted by id, each id once. Many runners name only the tests that fail. */
    size_t count;
    size_t passed, failed, skipped; /* Totals, with the tests that have no name here. */
    bool uncounted;                 /* More passed, and the output says neither which nor how many. */
    const char *gap;                /* Why these results may not be the whole story, or NULL. Never freed. */
} TestResults;

/* Counts a test and names it. Call results_sort() after the last. 'message' may be NULL. */
void results_add(TestResults *results, const char *id, TestOutcome outcome, const char *message);
/* Adds a line to the cause of a failure, as far as the limit allows. */
void cause_extend(char **cause, const char *line);
void results_sort(TestResults *results);
/* Both add a copy of 'other'; the second sorts. */
void results_append(TestResults *results, const TestResults *other);
void results_merge(TestResults *results, const TestResults *other);
void results_release(TestResults *results);

/* NULL if no test has that id. */
const TestCase *results_find(const TestResults *results, const char *id);
/* Appends, sorted, the ids with this outcome. */
void results_list(const TestResults *results, TestOutcome outcome, Strings *out);

static inline size_t results_total(const TestResults *results) {
    return results->passed + results->failed + results->skipped;
}
