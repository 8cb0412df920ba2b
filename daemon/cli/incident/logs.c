/* darn logs */
#include <poll.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/control.h"

#define FOLLOW_PAUSE_MSEC 500
#define DEEPEST_INDENT 12

static void field_print(const char *key, json_t *value, int indent) {
    const char *text = json_string_value(value);

    if (json_is_null(value) || json_is_false(value) || text_equal(text, ""))
        return;
    if (json_is_array(value) && indent < DEEPEST_INDENT) {
        FOR_EACH_ITEM (item, value)
            field_print(key, item, indent);
        return;
    }
    print_styled(stdout, STYLE_DIM, "%*s%s:", indent, "", key);
    if (json_is_object(value) && indent < DEEPEST_INDENT) {
        putchar('\n');
        FOR_EACH_PAIR (inner, member, value)
            field_print(inner, member, indent + 2);
    } else if (text && strchr(text, '\n')) {
        putchar('\n');
        for (int size; *text; text += size + (text[size] == '\n')) {
            size = (int) strcspn(text, "\n");
            print_styled(stdout, STYLE_PLAIN, "%*s%.*s\n", indent + 2, "", size, text);
        }
    } else {
        SCOPED(memory_release) char *spelt = text ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        print_styled(stdout, STYLE_PLAIN, " %s\n", text ?: spelt ?: "");
    }
}

static void line_print(const char *line, size_t size) {
    SCOPED(json_release) json_t *entry = NULL;

    if (json_parse(line, size, &entry, IGNORE_ERROR("it is printed as it is")) < 0 || !json_is_object(entry)) {
        print_styled(stdout, STYLE_PLAIN, "  %.*s\n", (int) size, line);
        return;
    }
    print_styled(stdout, STYLE_CYAN, "%s %s\n", json_get_label(entry, "time"), json_get_label(entry, "type"));
    FOR_EACH_PAIR (key, value, entry)
        if (!text_equal(key, "time") && !text_equal(key, "type"))
            field_print(key, value, 2);
}

/* Prints JSON lines as indented text, whatever their keys. A line that is no JSON object is printed as it is. */
static void transcript_print(const char *lines) {
    while (*lines) {
        size_t size = strcspn(lines, "\n");
        line_print(lines, size);
        lines += size + (lines[size] == '\n');
    }
}

/* The daemon gives a log in pieces. --json gathers them, so that it prints one document. */
static int log_read(const Invocation *call, const char *transcript, json_t **ret_document, Error *err) {
    SCOPED(json_release) json_t *fields = NULL, *piece = NULL;
    SCOPED(buffer_release) Buffer whole = {0};

    int r = control_incident_fields(call, NULL, &fields, err);
    if (r < 0)
        return r;
    json_set_text(fields, "transcript", transcript);
    for (;;) {
        json_release(&piece);
        r = control_call(call, "logs", fields, &piece, err);
        if (r < 0)
            return r;
        if (call->json)
            buffer_puts(&whole, json_get_label(piece, "log"));
        else if (transcript)
            transcript_print(json_get_label(piece, "log"));
        else
            print_styled(stdout, STYLE_PLAIN, "%s", json_get_label(piece, "log"));
        (void) fflush(stdout);

        if (json_get_int(piece, "offset") > json_get_int(fields, "offset"))
            json_set_int(fields, "offset", json_get_int(piece, "offset"));
        else if (invocation_has(call, "follow") && json_get_bool(piece, "open"))
            (void) poll(NULL, 0, FOLLOW_PAUSE_MSEC);
        else
            break;
    }
    json_set_text(piece, "log", buffer_text(&whole));
    *ret_document = MOVE(piece);
    return 0;
}

static int transcripts_read(const Invocation *call, json_t **ret_document, Error *err) {
    SCOPED(json_release) json_t *incident = NULL, *texts = json_array();

    if (invocation_has(call, "follow"))
        return error_set(err, -EINVAL, "--transcript cannot be followed");
    int r = control_incident_call(call, "show", NULL, &incident, err);
    if (r < 0)
        return r;
    FOR_EACH_ITEM (name, json_object_get(incident, "transcripts")) {
        SCOPED(json_release) json_t *piece = NULL;
        if (!call->json)
            print_styled(stdout, STYLE_BOLD, "==> race %s <==\n", json_string_value(name));
        r = log_read(call, json_string_value(name), &piece, err);
        if (r < 0)
            return r;
        json_array_append_new(texts, json_pack("{s:O, s:O}", "name", name, "text", json_object_get(piece, "log")));
    }
    if (json_array_size(texts) == 0)
        return error_set(err, COMMAND_FAILED, "the incident has no transcript: no model was asked, or it has expired");
    *ret_document = json_pack("{s:O, s:O}", "id", json_object_get(incident, "id"), "transcripts", texts);
    return 0;
}

static int logs(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *document = NULL;

    int r = invocation_has(call, "transcript") ? transcripts_read(call, &document, err)
                                               : log_read(call, NULL, &document, err);
    if (r >= 0 && call->json)
        print_json(document);
    return r;
}

const Command command_logs = {
    .name = "logs",
    .summary = "Print the output of an incident's checks, fixers and stages",
    .operands = "ID",
    .examples = "darn logs 12 --follow",
    .options =
        (const CommandOption[]){
            {.name = "follow", .letter = 'f', .help = "keep printing until the incident has ended"},
            {.name = "transcript", .help = "print the conversations with models instead"},
            {0},
        },
    .run = logs,
};
