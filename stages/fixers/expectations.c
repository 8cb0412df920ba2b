#include "stages/fixers/expectations.h"

#include <sys/param.h>

#include "base/redact.h"
#include "base/text.h"
#include "git/hunks.h"

enum { LISTED_LIMIT = 50, VALUE_LIMIT = 400 };

/* The lines, masked and without their indentation, as one. The caller frees it. */
static char *value_of(const Buffer *content, Span span) {
    SCOPED(buffer_release) Buffer masked = {0};
    SCOPED(strings_release) Strings lines = {0}, bare = {0};

    redact_append(&masked, buffer_text(content) + span.start, MIN(span.size, (size_t) 16 * VALUE_LIMIT));
    strings_split(&lines, buffer_text(&masked), MIN(masked.size, VALUE_LIMIT), '\n');
    FOR_EACH_STRING (line, &lines) {
        const char *start = line + strspn(line, " \t");
        strings_adopt(&bare, text_printable(start, strcspn(start, "\r"), false));
    }
    return strings_join(&bare, " ");
}

int expectations_flag(Attempt *attempt, const Patch *patch, Error *err) {
    SCOPED(hunks_release) Hunks hunks = {0};
    json_t *list = json_array();

    json_object_set_new(attempt->details, "expectations", list);
    int r = hunks_split(patch, &hunks, err);
    for (size_t i = 0; i < hunks.count; i++) {
        const Hunk *hunk = &hunks.items[i];
        SCOPED(memory_release) char *old = value_of(&hunk->file->before.content, hunk->before);
        SCOPED(memory_release) char *new = value_of(&hunk->file->after.content, hunk->after);

        flag_set_add(&attempt->raised, FLAG_CHANGES_TESTS, hunk->file->path,
                     "it makes '%.200s' expect `%.120s` in place of `%.120s`", hunk->file->path, new, old);
        if (i < LISTED_LIMIT)
            json_array_append_new(list, json_pack("{s:o, s:o, s:o}", "file", json_text(hunk->file->path), "old",
                                                  json_text(old), "new", json_text(new)));
    }
    return r;
}
