#include <expat.h>
#include <limits.h>

#include "base/text.h"
#include "stages/results/parse.h"

/* Expat 2.9 deprecates the older name, which is all that Debian 12's has. */
#if XML_MAJOR_VERSION == 2 && XML_MINOR_VERSION < 9
#define XML_GetCurrentLineNumber64 XML_GetCurrentLineNumber
#endif

enum { DEPTH_LIMIT = 64 };

typedef struct Suite {
    char *name;
    bool claims_failures;
    size_t failed_before;
} Suite;

typedef struct Reader {
    XML_Parser parser;
    TestResults *results;
    const char *refusal;
    size_t depth;
    Suite suites[DEPTH_LIMIT + 1]; /* By depth; with no name where the element is no suite. */

    char *id; /* Of the open case, or NULL. */
    size_t case_depth;
    TestOutcome outcome;
    Buffer message;
    bool says_failed, wants_text;
} Reader;

DEFINE_RELEASE(parser_release, struct XML_ParserStruct, XML_ParserFree)

static void reader_release(Reader *reader) {
    for (size_t i = 0; i < COUNT_OF(reader->suites); i++)
        free(reader->suites[i].name);
    free(reader->id);
    buffer_release(&reader->message);
}

static void refuse(Reader *reader, const char *why) {
    reader->refusal = why;
    XML_StopParser(reader->parser, XML_FALSE);
}

static const char *attribute(const char **attributes, const char *name) {
    for (; *attributes; attributes += 2)
        if (text_equal(attributes[0], name))
            return attributes[1];
    return "";
}

static bool is_suite(const char *element) {
    return text_equal(element, "testsuite") || text_equal(element, "testsuites");
}

static void case_open(Reader *reader, const char **attributes) {
    const char *group = attribute(attributes, "classname"), *name = attribute(attributes, "name");
    const char *status = attribute(attributes, "status");

    if (!*group)
        group = reader->suites[reader->depth - 1].name ?: "";
    reader->id = xformat("%.400s%s%.600s", group, *group ? "::" : "", *name ? name : "(unnamed)");
    reader->case_depth = reader->depth;
    reader->outcome = text_equal(status, "notrun") || text_equal(status, "disabled") ? TEST_SKIPPED : TEST_PASSED;
    reader->says_failed = text_equal(status, "failed") || text_equal(status, "fail") || text_equal(status, "errored");
}

static void outcome_note(Reader *reader, TestOutcome outcome, const char **attributes) {
    if (outcome <= reader->outcome)
        return;
    reader->outcome = outcome;
    buffer_release(&reader->message);
    buffer_puts(&reader->message, attribute(attributes, "message"));
    reader->wants_text = reader->message.size == 0;
}

static void on_start(void *userdata, const char *element, const char **attributes) {
    Reader *reader = userdata;
    bool is_failure = text_equal(element, "failure") || text_equal(element, "error");

    if (reader->depth == DEPTH_LIMIT)
        return refuse(reader, "its elements are nested more than 64 deep");
    if (reader->depth == 0 && !is_suite(element))
        return refuse(reader, "its root is neither <testsuites> nor <testsuite>");
    reader->depth++;
    if (reader->id && (is_failure || text_equal(element, "skipped"))) {
        outcome_note(reader, is_failure ? TEST_FAILED : TEST_SKIPPED, attributes);
    } else if (is_failure) {
        reader->suites[reader->depth - 1].claims_failures = true;
        reader->results->gap = "a suite failed outside its tests";
    } else if (!reader->id && text_equal(element, "testcase")) {
        case_open(reader, attributes);
    } else if (!reader->id && is_suite(element)) {
        reader->suites[reader->depth] = (Suite){
            .name = xstrdup(attribute(attributes, "name")),
            .claims_failures = strtol(attribute(attributes, "failures"), NULL, 10) > 0 ||
                               strtol(attribute(attributes, "errors"), NULL, 10) > 0,
            .failed_before = reader->results->failed,
        };
    }
}

static void suite_close(Suite *suite, TestResults *results) {
    if (suite->name && suite->claims_failures && results->failed == suite->failed_before) {
        SCOPED(memory_release) char *id = xformat(RESULTS_INCOMPLETE "%.400s", *suite->name ? suite->name : "suite");
        results->gap = "a suite failed outside its tests";
        results_add(results, id, TEST_FAILED, "the suite counts failures, and names none");
    }
    free(suite->name);
    *suite = (Suite){0};
}

static void on_end(void *userdata, const char *element) {
    Reader *reader = userdata;

    (void) element;
    if (reader->refusal)
        return;
    reader->wants_text = false;
    if (reader->id && reader->depth == reader->case_depth) {
        results_add(reader->results, reader->id, reader->says_failed ? TEST_FAILED : reader->outcome,
                    reader->message.data);
        free(MOVE(reader->id));
        buffer_release(&reader->message);
    }
    suite_close(&reader->suites[reader->depth--], reader->results);
}

static void on_text(void *userdata, const char *text, int size) {
    Reader *reader = userdata;

    if (reader->wants_text && reader->message.size < RESULTS_MESSAGE_LIMIT)
        buffer_append(&reader->message, text, (size_t) size);
}

/* Entities can be declared nowhere else. */
static void on_doctype(void *reader, const char *name, const char *system, const char *public, int has_subset) {
    (void) name, (void) system, (void) public, (void) has_subset;
    refuse(reader, "it has a document type declaration");
}

int junit_parse(const char *data, size_t size, TestResults *ret_results, Error *err) {
    SCOPED(parser_release) XML_Parser parser = XML_ParserCreate(NULL);
    SCOPED(reader_release) Reader reader = {.parser = parser, .results = ret_results};

    if (!parser || size > INT_MAX)
        return error_set(err, -EBADMSG, "it is too large");
    XML_SetUserData(parser, &reader);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    XML_SetStartDoctypeDeclHandler(parser, on_doctype);
    /* XML forbids the escape of a colour code, yet reporters copy it from a test's output. */
    SCOPED(buffer_release) Buffer plain = {0};
    text_append_colourless(&plain, data ?: "", size);
    enum XML_Status status = XML_Parse(parser, buffer_text(&plain), (int) plain.size, XML_TRUE);
    results_sort(ret_results);
    if (status == XML_STATUS_OK)
        return 0;
    return error_set(err, -EBADMSG, "line %lu: %s", (unsigned long) XML_GetCurrentLineNumber64(parser),
                     reader.refusal ?: XML_ErrorString(XML_GetErrorCode(parser)));
}

int test_report_parse(const char *data, size_t size, TestResults *ret_results, Error *err) {
    size_t at = 0;

    /* Byte-order marks, and the NUL of UTF-16. */
    while (at < size && strchr(" \t\r\n\xef\xbb\xbf\xfe\xff", data[at]))
        at++;
    return (at < size && data[at] == '<' ? junit_parse : tap_parse)(data, size, ret_results, err);
}
