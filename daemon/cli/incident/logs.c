/* darn logs */
#include <poll.h>

#include "cli/commands.h"
#include "cli/control.h"
#include "cli/incident/transcript.h"
#include "cli/output.h"

#define FOLLOW_PAUSE_MSEC 500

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
    .least = 1,
    .most = 1,
    .examples = "darn logs 12 --follow",
    .options =
        (const CommandOption[]){
            {.name = "follow", .letter = 'f', .help = "keep printing until the incident has ended"},
            {.name = "transcript", .help = "print the conversations with models instead"},
            {0},
        },
    .run = logs,
};
