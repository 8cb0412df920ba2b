/* Test results from bytes. Each function takes any input, keeps no state, and fills results that start zeroed.
 * Release those also after a failure. */
#pragma once

#include "stages/common/pattern.h"
#include "stages/results/results.h"

enum { RESULTS_LOG_LIMIT = 4 * 1024 * 1024 };

/* Leads the id of a failure that is no test's own, such as a broken plan. */
#define RESULTS_INCOMPLETE "(incomplete) "

/* Ids are CLASS::NAME. -EBADMSG, saying why, for what is not JUnit XML, and for any document type declaration. */
int junit_parse(const char *data, size_t size, TestResults *ret_results, Error *err);
/* Ids are descriptions, after those of their parents and " > ". -EBADMSG if there is no plan and no test. */
int tap_parse(const char *data, size_t size, TestResults *ret_results, Error *err);
/* Either of the two, by its first character. */
int test_report_parse(const char *data, size_t size, TestResults *ret_results, Error *err);

/* What test runners printed; nothing if none is recognised. */
void test_log_parse(const char *data, size_t size, TestResults *ret_results);
/* The 'gap' for output that tells of a crash, an early stop or a failure that is not a test's; else NULL. */
const char *test_log_trouble(const char *data, size_t size);

/* Appends each line (of a run of empty ones, the first) as a terminal would leave it: printable, cut at about
 * LINE_LIMIT, and without colours, trailing space, a byte-order mark or the time that a CI service puts in front. */
void lines_read(const char *data, size_t size, Strings *out);
/* The same for the last RESULTS_LOG_LIMIT bytes. */
void lines_read_log(const char *data, size_t size, Strings *out);
bool lines_have(const Strings *lines, Pattern *pattern);

/* tap_parse() for the result of lines_read(). */
int tap_parse_lines(const Strings *lines, TestResults *ret_results, Error *err);
/* Adds the tests of each runner whose own way of printing shows in these lines. */
void runners_parse_lines(const Strings *lines, TestResults *results);
