#include "stages/tools/focus.h"

#include "base/embed.h"
#include "base/text.h"
#include "stages/common/pattern.h"
#include "stages/tools/tool.h"

enum { TEST_LIMIT = 100 };

EMBED_TEXT(focus_prelude, "config/tools/focus.sh");

static char *plain_text(const Buffer *log) {
    static Pattern colours = {.source = "\\e\\[[\\d;]*+m"};
    char *text = xstrdup(buffer_text(log));

    pattern_replace(&colours, "", &text);
    return text;
}

void focus_find(const Buffer *log, const Strings *tests, Focus *out) {
    if (tests->count == 0 || tests->count > TEST_LIMIT)
        return;
    SCOPED(memory_release) char *output = plain_text(log), *list = strings_join(tests, "\n");
    SCOPED(buffer_release) Buffer forms = {0};

    out->none = json_array();
    FOR_EACH_TOOL (tool)
        FOR_EACH_ITEM (form, tool->focus)
            if (match_text(json_get_label(form, "shows"), output)) {
                buffer_printf(&forms, "%s\n", json_get_label(form, "run"));
                json_array_append(out->none, json_object_get(form, "none"));
            }
    if (forms.size == 0)
        return;
    SCOPED(memory_release) char *script = xformat("%s\n%sexec \"$@\"", focus_prelude, forms.data);
    strings_extend(&out->wrapper, &(Strings){(char *[]){"/bin/sh", "-c", script, "sh", list, NULL}, 5});
}

bool focus_found_none(const Focus *focus, const Buffer *log) {
    SCOPED(memory_release) char *output = plain_text(log);

    FOR_EACH_ITEM (pattern, focus->none)
        if (match_text(json_string_value(pattern), output))
            return true;
    return false;
}

void focus_release(Focus *focus) {
    strings_release(&focus->wrapper);
    json_release(&focus->none);
}
