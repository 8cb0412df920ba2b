/* Structs read from JSON and written back. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/fields.h"

typedef enum Colour { COLOUR_NONE, COLOUR_RED, COLOUR_GREEN } Colour;
static const char *const colour_names[] = {"none", "red", "green", NULL};

typedef struct Sample {
    const char *text, *label;
    int64_t number;
    bool yes;
    const json_t *any;
    Colour colour;
    struct {
        const char *path;
        uint64_t idle_usec;
    } watch;
} Sample;

static const Field sample_fields[] = {
    FIELD(Sample, text),
    FIELD_LABEL(Sample, label),
    FIELD(Sample, number),
    FIELD(Sample, yes),
    FIELD(Sample, any),
    FIELD_ENUM(Sample, colour, colour_names),
    FIELD(Sample, watch.path),
    FIELD_AS(Sample, watch.idle_usec, "watch.idle"),
    {0},
};

static void any_struct_comes_back_as_it_was(void **state) {
    (void) state;
    srandom(1);
    for (int i = 0; i < 500; i++) {
        SCOPED(json_release) json_t *any = json_pack("[i]", i);
        Sample sent = {random() % 2 ? "té\"xt" : NULL,
                       random() % 2 ? "label" : "",
                       random() - RAND_MAX / 2,
                       random() % 2,
                       random() % 2 ? any : NULL,
                       random() % 3,
                       {random() % 2 ? "/a.b" : NULL, (uint64_t) random() << 20}};
        SCOPED(json_release) json_t *object = fields_write(sample_fields, &sent);
        Sample got;

        fields_read(sample_fields, object, &got);
        assert_string_equal(got.text ?: "NULL", sent.text ?: "NULL");
        assert_string_equal(got.label, sent.label);
        assert_string_equal(got.watch.path ?: "NULL", sent.watch.path ?: "NULL");
        assert_true(got.number == sent.number && got.yes == sent.yes && got.any == sent.any &&
                    got.colour == sent.colour);
        assert_int_equal(got.watch.idle_usec, sent.watch.idle_usec);
        assert_int_equal(json_get_int(json_object_get(object, "watch"), "idle"), sent.watch.idle_usec);
        assert_string_equal(json_get_text(object, "colour"), colour_names[sent.colour]);
    }
}

static void what_is_absent_or_of_another_type_reads_as_nothing(void **state) {
    (void) state;
    SCOPED(json_release)
    json_t *wrong = json_loads("{\"text\": 1, \"label\": [], \"number\": \"1\", \"yes\": \"yes\", \"any\": null, "
                               "\"colour\": \"blue\", \"watch\": 3}",
                               0, NULL);
    const json_t *objects[] = {wrong, NULL};

    assert_non_null(wrong);
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        Sample got = {"x", "x", 1, true, wrong, COLOUR_RED, {"x", 1}};
        fields_read(sample_fields, objects[i], &got);
        assert_true(!got.text && !*got.label && !got.number && !got.yes && !got.any && got.colour == COLOUR_NONE);
        assert_true(!got.watch.path && !got.watch.idle_usec);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_struct_comes_back_as_it_was),
        cmocka_unit_test(what_is_absent_or_of_another_type_reads_as_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
