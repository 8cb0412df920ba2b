#include "cli/incident/transcript.h"

#include "base/text.h"
#include "cli/output.h"

#define DEEPEST_INDENT 12

static void text_print(const char *text, int indent) {
    while (*text) {
        int length = (int) strcspn(text, "\n");
        print_styled(stdout, STYLE_PLAIN, "%*s%.*s\n", indent, "", length, text);
        text += length + (text[length] == '\n');
    }
}

static bool says_nothing(const json_t *value) {
    return json_is_null(value) || json_is_false(value) || text_equal(json_string_value(value), "");
}

static void field_print(const char *key, json_t *value, int indent) {
    const char *text = json_string_value(value), *inner;
    json_t *member;

    if (says_nothing(value))
        return;
    if (json_is_array(value) && indent < DEEPEST_INDENT) {
        FOR_EACH_ITEM (item, value)
            field_print(key, item, indent);
        return;
    }
    print_styled(stdout, STYLE_DIM, "%*s%s:", indent, "", key);
    if (json_is_object(value) && indent < DEEPEST_INDENT) {
        putchar('\n');
        json_object_foreach (value, inner, member)
            field_print(inner, member, indent + 2);
    } else if (text && strchr(text, '\n')) {
        putchar('\n');
        text_print(text, indent + 2);
    } else {
        SCOPED(memory_release) char *spelt = text ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        print_styled(stdout, STYLE_PLAIN, " %s\n", text ?: spelt ?: "");
    }
}

static void line_print(const char *line, size_t size) {
    SCOPED(json_release) json_t *entry = NULL;
    const char *key;
    json_t *value;

    if (json_parse(line, size, &entry, &(Error){0}) < 0 || !json_is_object(entry)) {
        print_styled(stdout, STYLE_PLAIN, "  %.*s\n", (int) size, line);
        return;
    }
    print_styled(stdout, STYLE_CYAN, "%s %s\n", json_get_label(entry, "time"), json_get_label(entry, "type"));
    json_object_foreach (entry, key, value)
        if (!text_equal(key, "time") && !text_equal(key, "type"))
            field_print(key, value, 2);
}

void transcript_print(const char *lines) {
    while (*lines) {
        size_t size = strcspn(lines, "\n");
        line_print(lines, size);
        lines += size + (lines[size] == '\n');
    }
}
