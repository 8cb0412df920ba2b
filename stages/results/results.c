#include "stages/results/results.h"

#include "base/text.h"

static char *line_of(const char *text, size_t limit) {
    text += strspn(text, " \t\r\n");
    size_t size = strnlen(text, limit);

    while (size > 0 && strchr(" \t\r\n", text[size - 1]))
        size--;
    return text_printable(text, size, false);
}

void results_add(TestResults *results, const char *id, TestOutcome outcome, const char *message) {
    results->passed += outcome == TEST_PASSED;
    results->skipped += outcome == TEST_SKIPPED;
    results->failed += outcome == TEST_FAILED;
    if (results->count >= RESULTS_LIMIT) {
        results->gap = "there are too many tests to name";
        return;
    }
    message = message ? message + strspn(message, " \t\r\n") : "";
    size_t first_line = strcspn(message, "\r\n");
    *ARRAY_PUSH(results->items, results->count) = (TestCase){
        .id = line_of(id, RESULTS_ID_LIMIT),
        .message = line_of(message, first_line < RESULTS_MESSAGE_LIMIT ? first_line : RESULTS_MESSAGE_LIMIT),
        .outcome = outcome,
    };
}

void cause_extend(char **cause, const char *line) {
    size_t size = *cause ? strlen(*cause) : 0;
    SCOPED(memory_release) char *more = size < RESULTS_CAUSE_LIMIT ? line_of(line, RESULTS_CAUSE_LIMIT - size) : NULL;

    if (text_empty(more))
        return;
    SCOPED(memory_release) char *before = *cause;
    *cause = xformat("%s%s%s", before ?: "", before ? " " : "", more);
}

static int id_compare(const void *a, const void *b) {
    return strcmp(((const TestCase *) a)->id, ((const TestCase *) b)->id);
}

static int case_compare(const void *a, const void *b) {
    const TestCase *first = a, *second = b;
    return id_compare(a, b) ?: (int) second->outcome - (int) first->outcome ?: strcmp(first->message, second->message);
}

static void case_release(TestCase *test) {
    free(test->id);
    free(test->message);
    free(test->cause);
}

void results_sort(TestResults *results) {
    size_t kept = 1;

    if (results->count == 0)
        return;
    qsort(results->items, results->count, sizeof *results->items, case_compare);
    for (size_t i = 1; i < results->count; i++) {
        if (id_compare(&results->items[kept - 1], &results->items[i]) == 0) {
            results->items[kept - 1].ambiguous = true;
            case_release(&results->items[i]);
        } else {
            results->items[kept++] = results->items[i];
        }
    }
    results->count = kept;
}

void results_append(TestResults *results, const TestResults *other) {
    results->passed += other->passed;
    results->failed += other->failed;
    results->skipped += other->skipped;
    results->uncounted |= other->uncounted;
    results->gap = results->gap ?: other->gap;
    for (size_t i = 0; i < other->count; i++) {
        const TestCase *test = &other->items[i];
        if (results->count >= RESULTS_LIMIT) {
            results->gap = "there are too many tests to name";
            break;
        }
        *ARRAY_PUSH(results->items, results->count) =
            (TestCase){xstrdup(test->id), xstrdup(test->message), test->outcome, test->ambiguous,
                       test->cause ? xstrdup(test->cause) : NULL};
    }
}

void results_merge(TestResults *results, const TestResults *other) {
    results_append(results, other);
    results_sort(results);
}

void results_release(TestResults *results) {
    for (size_t i = 0; i < results->count; i++)
        case_release(&results->items[i]);
    free(results->items);
    *results = (TestResults){0};
}

const TestCase *results_find(const TestResults *results, const char *id) {
    const TestCase key = {.id = (char *) id};
    return results->count == 0 ? NULL : bsearch(&key, results->items, results->count, sizeof key, id_compare);
}

void results_list(const TestResults *results, TestOutcome outcome, Strings *out) {
    for (size_t i = 0; i < results->count; i++)
        if (results->items[i].outcome == outcome)
            strings_add(out, results->items[i].id);
}
