#include "stages/guard/flags/flags.h"

#include "base/text.h"

enum { REASON_LIMIT = 50 };

static const char *const flag_names[] = {"changes-tests", "changes-check", "executable", "revert", "guess"};

const char *flag_name(Flag flag) {
    return flag_names[__builtin_ctz(flag)];
}

json_t *flags_to_json(unsigned flags) {
    json_t *array = json_array();

    for (size_t i = 0; i < COUNT_OF(flag_names); i++)
        if (flags & 1U << i)
            json_array_append_new(array, json_string(flag_names[i]));
    return array;
}

unsigned flags_from_json(const json_t *names) {
    unsigned flags = 0;

    for (size_t i = 0; i < COUNT_OF(flag_names); i++)
        if (json_has_string(names, flag_names[i]))
            flags |= 1U << i;
    return flags;
}

void flag_set_add(FlagSet *raised, Flag flag, const char *path, const char *format, ...) {
    SCOPED(json_release) json_t *file = json_text(path);

    raised->flags |= flag;
    if (!raised->reasons)
        raised->reasons = json_array();
    FOR_EACH_ITEM (reason, raised->reasons)
        if (text_equal(json_get_text(reason, "flag"), flag_name(flag)) &&
            json_equal(json_object_get(reason, "file"), file))
            return;
    if (json_array_size(raised->reasons) >= REASON_LIMIT)
        return;
    SCOPED(memory_release) char *raw = FORMAT_ARGUMENTS(format);
    SCOPED(memory_release) char *text = text_printable(raw, strlen(raw), false);
    json_array_append_new(raised->reasons, json_pack("{s:s, s:O, s:o}", "flag", flag_name(flag), "file", file, "reason",
                                                     json_text(text)));
}

void flag_set_merge(FlagSet *raised, const json_t *reasons) {
    FOR_EACH_ITEM (reason, reasons)
        for (unsigned flag = 1; flag <= FLAG_LAST; flag <<= 1)
            if (text_equal(json_get_text(reason, "flag"), flag_name(flag)))
                flag_set_add(raised, flag, json_get_text(reason, "file"), "%.1000s", json_get_label(reason, "reason"));
}

void flag_set_release(FlagSet *raised) {
    json_release(&raised->reasons);
    raised->flags = 0;
}
