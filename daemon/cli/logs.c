/* darn logs */
#include <poll.h>

#include "cli/commands.h"
#include "cli/control.h"
#include "cli/output.h"

#define FOLLOW_PAUSE_MSEC 500

/* The daemon gives a log in pieces. --json gathers them, so that it prints one document. */
static int logs(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = NULL, *piece = NULL;
    SCOPED(buffer_release) Buffer whole = {0};

    int r = control_incident_fields(call, NULL, &fields, err);
    if (r < 0)
        return r;
    for (;;) {
        json_release(&piece);
        r = control_call(call, "logs", fields, &piece, err);
        if (r < 0)
            return r;
        if (call->json)
            buffer_puts(&whole, json_get_label(piece, "log"));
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
    if (call->json) {
        json_set_text(piece, "log", buffer_text(&whole));
        print_json(piece);
    }
    return EXIT_DONE;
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
            {0},
        },
    .run = logs,
};
