/* Subtests come before the line of their parent, so each test waits for its full id until the end. */
#include "base/text.h"
#include "stages/results/parse.h"

enum { INDENT_LIMIT = 128 };

typedef struct Point {
    char *name, *message, *cause;
    TestOutcome outcome;
    size_t indent;
    size_t parent; /* Its index, or 0: no parent is first. */
    bool covered;  /* Its subtests tell all that it does. */
} Point;

typedef struct Stream {
    Point *points;
    size_t count;
    size_t *orphans, orphan_count; /* The points with no parent so far. */
    size_t planned, ran;
    bool has_plan, after_point, in_message;
    size_t yaml_indent; /* 0 outside a block. */
    const char *gap;
} Stream;

static void stream_release(Stream *stream) {
    for (size_t i = 0; i < stream->count; i++) {
        free(stream->points[i].name);
        free(stream->points[i].message);
        free(stream->points[i].cause);
    }
    free(stream->points);
    free(stream->orphans);
}

static void point_add(Stream *stream, size_t indent, bool ok, const char *number, const char *text) {
    Point point = {.indent = indent, .outcome = ok ? TEST_PASSED : TEST_FAILED};
    Match match;

    if (MATCHES("(?i)^((?:[^\\\\#]++|\\\\.|(?<=\\S)#(?! ))*+)# *(?:(skip|todo\\b)|time=)", text, &match)) {
        text = match.group[1];
        point.outcome = *match.group[2] ? TEST_SKIPPED : point.outcome;
    }
    size_t size = strlen(text);
    while (size > 0 && text[size - 1] == ' ')
        size--;
    point.name = size > 0 ? xstrndup(text, size) : xformat("test %s", *number ? number : "without a number");

    while (stream->orphan_count > 0 && stream->points[stream->orphans[stream->orphan_count - 1]].indent > indent) {
        Point *child = &stream->points[stream->orphans[--stream->orphan_count]];
        child->parent = stream->count;
        point.covered |= point.outcome != TEST_FAILED || child->outcome == TEST_FAILED;
    }
    *ARRAY_PUSH(stream->orphans, stream->orphan_count) = stream->count;
    *ARRAY_PUSH(stream->points, stream->count) = point;
    stream->ran += indent == 0;
}

static void yaml_read(Stream *stream, const char *line) {
    Point *point = &stream->points[stream->count - 1];
    Match match;

    stream->in_message = MATCHES("^(?:message|error): [|>]", line, NULL);
    if (text_equal(line, "..."))
        stream->yaml_indent = 0;
    else if (!point->message && MATCHES("^(?:message|error): ([\"']?)([^|>].*)\\1$", line, &match))
        point->message = xstrdup(match.group[2]);
    else if (point->outcome != TEST_FAILED)
        return;
    else if (text_equal(line, "failureType: 'testCodeFailure'"))
        point->covered = false;
    else if (MATCHES("^(?:exitCode:|failureType: '(?!subtestsFailed))", line, NULL))
        stream->gap = "a test file or hook failed, or a test was cancelled";
}

static void line_read(Stream *stream, const char *line) {
    size_t indent = strspn(line, " ");
    bool after_point = stream->after_point;
    Match match;

    line += indent;
    if (stream->yaml_indent > 0 && (indent >= stream->yaml_indent || !*line)) {
        if (indent == stream->yaml_indent)
            yaml_read(stream, line);
        else if (stream->in_message)
            cause_extend(&stream->points[stream->count - 1].cause, line);
        return;
    }
    stream->yaml_indent = 0;
    stream->after_point = false;
    if (after_point && indent > 0 && text_equal(line, "---")) {
        stream->yaml_indent = indent;
    } else if (indent == 0 && MATCHES("^1\\.\\.(\\d{1,9}) *(?:#.*)?$", line, &match)) {
        stream->has_plan = true;
        stream->planned += strtoul(match.group[1], NULL, 10);
    } else if (MATCHES("^(not )?ok(?! *\\t)(?: ++(\\d++)(?= |$))?(?: ++-(?= |$))?(?: ++(.*))?$", line, &match)) {
        point_add(stream, indent < INDENT_LIMIT ? indent : INDENT_LIMIT, !*match.group[1], match.group[2],
                  match.group[3]);
        stream->after_point = true;
    }
}

static void point_report(const Stream *stream, const Point *point, TestResults *results) {
    SCOPED(memory_release) char *id = xstrdup(point->name);
    TestOutcome outcome = point->outcome;

    for (size_t at = point->parent; at > 0; at = stream->points[at].parent) {
        if (stream->points[at].outcome == TEST_SKIPPED)
            outcome = TEST_SKIPPED;
        if (strlen(id) < RESULTS_ID_LIMIT) {
            SCOPED(memory_release) char *below = id;
            id = xformat("%.200s > %s", stream->points[at].name, below);
        }
    }
    size_t index = results->count;
    results_add(results, id, outcome, point->message);
    if (point->cause && index < results->count)
        cause_extend(&results->items[index].cause, point->cause);
}

int tap_parse_lines(const Strings *lines, TestResults *ret_results, Error *err) {
    SCOPED(stream_release) Stream stream = {0};
    const char *bailed = NULL;

    for (size_t i = 0; i < lines->count && !bailed; i++) {
        if (stream.count >= RESULTS_LIMIT)
            return error_set(err, -EBADMSG, "it has more than %d tests", RESULTS_LIMIT);
        line_read(&stream, lines->items[i]);
        if (stream.yaml_indent == 0)
            bailed = text_after(lines->items[i] + strspn(lines->items[i], " "), "Bail out!");
    }
    if (stream.count == 0 && !stream.has_plan && !bailed)
        return error_set(err, -EBADMSG, "it has neither a TAP plan nor a test");
    for (size_t i = 0; i < stream.count; i++)
        if (!stream.points[i].covered)
            point_report(&stream, &stream.points[i], ret_results);

    ret_results->gap = stream.has_plan ? stream.gap : "the TAP output has no plan";
    if (bailed) {
        ret_results->gap = "the tests bailed out";
        results_add(ret_results, RESULTS_INCOMPLETE "Bail out!", TEST_FAILED, bailed);
    } else if (stream.has_plan && stream.planned != stream.ran) {
        SCOPED(memory_release)
        char *message = xformat("%zu tests were planned, and %zu ran", stream.planned, stream.ran);
        ret_results->gap = "the tests that ran are not those planned";
        results_add(ret_results, RESULTS_INCOMPLETE "plan", TEST_FAILED, message);
    }
    results_sort(ret_results);
    return 0;
}

int tap_parse(const char *data, size_t size, TestResults *ret_results, Error *err) {
    SCOPED(strings_release) Strings lines = {0};
    size_t count = 0;

    for (size_t i = 0; i < size; i++)
        if (data[i] == '\n' && ++count > 10 * (size_t) RESULTS_LIMIT)
            return error_set(err, -EBADMSG, "it has more than %d lines", 10 * RESULTS_LIMIT);
    lines_read(data, size, &lines);
    return tap_parse_lines(&lines, ret_results, err);
}
