/* darn manual and darn schema. The pages come from the table of commands and from the schema. */
#include <ctype.h>

#include "base/embed.h"
#include "base/state.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"

EMBED_TEXT(config_schema, "config/darn.schema.json");

static const Command darnd = {
    .name = "darnd",
    .summary = "Take signals, repair the projects that fail, and promote the fixes",
    .details = "It stays in the foreground and logs to standard error. SIGHUP reloads the configuration; a file that "
               "is wrong is logged, and the old one is kept. SIGTERM stops it.\n"
               "\n"
               "Exit status: 0 stopped; 2 usage or configuration; 3 this host or its tools cannot.",
    .examples = "darnd --config darn.yaml --state ~/.local/state/darn\n"
                "systemctl reload darnd",
    .options =
        (const CommandOption[]){
            {.name = "config", .value = "FILE", .help = "the configuration (default: /etc/darn/darn.yaml)"},
            {.name = "state", .value = "DIR", .help = "the database, mirrors and sockets (default: " STATE_SYSTEM ")"},
            {.name = "worker", .value = "FILE", .help = "run the one repair that this Nomad dispatch payload names"},
            {.name = "keys", .value = "DIR", .help = "a worker's keys for models and routes (default: /etc/darn/keys)"},
            {.name = "version", .help = "show the version"},
            {.name = "help", .help = "show the options"},
            {0},
        },
};

static const Command sandboxd = {
    .name = "darn-sandboxd",
    .summary = "Serve darn's sandboxes on a Unix socket",
    .details = "It is the one part of darn that needs root; without root it enforces less. It stays in the foreground. "
               "On SIGTERM it stops, and leaves no process, mount, loop device or cgroup behind. Where it is not "
               "running, darn and darnd start a private one.",
    .examples = "darn-sandboxd --probe",
    .options =
        (const CommandOption[]){
            {.name = "state", .value = "DIR", .help = "the pool and the socket (default: " STATE_SYSTEM ")"},
            {.name = "config", .value = "FILE", .help = "ceilings and root file systems"},
            {.name = "probe", .help = "try what sandboxes need on this host, and print the results as JSON"},
            {.name = "private", .help = "used by darn: serve standard input too, and stop with the last client"},
            {.name = "version", .help = "show the version"},
            {.name = "help", .help = "show the options"},
            {0},
        },
};

/* Text that roff prints as it is. */
static void text_write(const char *text, Buffer *out) {
    for (; *text; text++) {
        bool starts_line = out->size == 0 || out->data[out->size - 1] == '\n';
        const char *escape = *text == '\\'                  ? "\\e"
                             : *text == '-'                 ? "\\-"
                             : *text == '\''                ? "\\(aq"
                             : *text == '`'                 ? "\\(ga"
                             : *text == '"'                 ? "\\(dq"
                             : *text == '~'                 ? "\\(ti"
                             : *text == '.' && starts_line  ? "\\&."
                             : *text == '\n' && starts_line ? ".PP\n"
                                                            : NULL;
        buffer_append(out, escape ?: text, escape ? strlen(escape) : 1);
    }
}

/* 'markup' is roff, and 'text' is not. */
static void line_write(const char *markup, const char *text, Buffer *out) {
    buffer_puts(out, markup);
    text_write(text, out);
    if (!text_ends_with(out->data, "\n"))
        buffer_puts(out, "\n");
}

static void head_write(const char *name, int section, const char *summary, Buffer *out) {
    SCOPED(memory_release) char *line = xformat("%s - %c%s", name, tolower(*summary), summary + 1);

    buffer_puts(out, ".TH ");
    for (const char *at = name; *at; at++)
        buffer_printf(out, "%c", toupper(*at));
    buffer_printf(out, " %d \"\" \"darn " DARN_VERSION "\"\n.nh\n.ad l\n", section);
    line_write(".SH NAME\n", line, out);
}

static void options_write(const CommandOption *options, Buffer *out) {
    for (const CommandOption *option = options; option && option->name; option++) {
        buffer_puts(out, ".TP\n");
        if (option->letter)
            buffer_printf(out, "\\fB\\-%c\\fR, ", option->letter);
        buffer_puts(out, "\\fB\\-\\-");
        text_write(option->name, out);
        buffer_puts(out, option->value ? " \\fI" : "");
        text_write(option->value ?: "", out);
        line_write(option->repeats ? "\\fR...\n" : "\\fR\n", option->help, out);
    }
}

static void examples_write(const char *markup, const char *examples, Buffer *out) {
    if (!examples)
        return;
    buffer_puts(out, markup);
    line_write(".RS 4\n.nf\n", examples, out);
    buffer_puts(out, ".fi\n.RE\n");
}

static void commands_write(const char *path, const Command *const *commands, Buffer *out) {
    for (; commands && *commands; commands++) {
        const Command *command = *commands;
        SCOPED(memory_release) char *name = xformat("%s %s", path, command->name);
        SCOPED(memory_release)
        char *title = xformat("%s%s%s", name, command->operands ? " " : "", command->operands ?: "");
        SCOPED(memory_release) char *summary = xformat("%s.", command->summary);

        line_write(".SS ", title, out);
        line_write("", summary, out);
        if (command->details)
            line_write(".PP\n", command->details, out);
        options_write(command->options, out);
        examples_write(".PP\nExamples:\n", command->examples, out);
        commands_write(name, command->commands, out);
    }
}

static void program_write(const Command *program, int section, Buffer *out) {
    head_write(program->name, section, program->summary, out);
    line_write(".SH SYNOPSIS\n.B ", program->name, out);
    line_write("", program->commands ? "[OPTIONS] COMMAND" : "[OPTIONS]", out);
    buffer_puts(out, ".SH DESCRIPTION\n");
    text_write(program->summary, out);
    line_write(".\n.PP\n", program->details, out);
    buffer_puts(out, ".SH OPTIONS\n");
    options_write(program->options ?: common_options, out);
    if (program->commands)
        buffer_puts(out, ".SH COMMANDS\n");
    commands_write(program->name, program->commands, out);
    buffer_puts(out,
                ".SH ENVIRONMENT\n.TP\n.B DARN_STATE\nThe state directory, unless \\fB\\-\\-state\\fR is given.\n");
    if (program->commands)
        buffer_puts(out, ".TP\n.B NO_COLOR\nIf it is set and not empty, nothing is coloured.\n");
    examples_write(".SH EXAMPLES\n", program->examples, out);
}

/* Lists every key below a part of the schema, as in "projects.NAME.checks[].run". */
static void keys_write(const json_t *definitions, const char *path, const json_t *schema, Buffer *out) {
    const char *reference = text_after(json_get_label(schema, "$ref"), "#/definitions/");
    SCOPED(memory_release) char *named = xformat("%s.NAME", path), *listed = xformat("%s[]", path);

    if (!json_is_object(schema))
        return;
    if (reference)
        keys_write(definitions, path, json_object_get(definitions, reference), out);
    FOR_EACH_ITEM (part, json_object_get(schema, "allOf"))
        keys_write(definitions, path, part, out);
    FOR_EACH_PAIR (key, property, json_object_get(schema, "properties")) {
        SCOPED(memory_release) char *name = xformat("%s%s%s", path, *path ? "." : "", key);
        const json_t *fallback = json_object_get(property, "default");
        SCOPED(memory_release) char *shown = json_dumps(fallback, JSON_ENCODE_ANY);

        line_write(".TP\n.B ", name, out);
        line_write("", json_get_label(property, "description"), out);
        if (json_has_string(json_object_get(schema, "required"), key))
            buffer_puts(out, "Required.\n");
        if (shown)
            line_write("Default: ", json_string_value(fallback) ?: shown, out);
        keys_write(definitions, name, property, out);
    }
    keys_write(definitions, named, json_object_get(schema, "additionalProperties"), out);
    keys_write(definitions, listed, json_object_get(schema, "items"), out);
}

static void configuration_write(Buffer *out) {
    SCOPED(json_release) json_t *schema = json_loads(config_schema, 0, NULL);
    const json_t *definitions = json_object_get(schema, "definitions");

    head_write("darn.yaml", 5, "The configuration of darnd", out);
    line_write(".SH DESCRIPTION\n", json_get_label(schema, "description"), out);
    buffer_puts(out, ".SH KEYS\n");
    keys_write(definitions, "", json_object_get(definitions, "operator"), out);
}

static int manual(const Invocation *call, Error *err) {
    const char *name = invocation_operand(call, 0) ?: "darn";
    SCOPED(buffer_release) Buffer page = {0};

    if (text_equal(name, "darn"))
        program_write(&command_darn, 1, &page);
    else if (text_equal(name, darnd.name) || text_equal(name, sandboxd.name))
        program_write(text_equal(name, darnd.name) ? &darnd : &sandboxd, 8, &page);
    else if (text_equal(name, "darn.yaml"))
        configuration_write(&page);
    else
        return error_set(err, -EINVAL, "there are pages for darn, darnd, darn-sandboxd and darn.yaml, not for '%.60s'",
                         name);
    buffer_puts(&page, ".SH SEE ALSO\n.BR darn (1),\n.BR darn.yaml (5),\n.BR darnd (8),\n.BR darn\\-sandboxd (8)\n");

    SCOPED(json_release) json_t *document = json_pack("{s:s, s:s}", "page", name, "roff", page.data);
    return print_result(call->json, document, "%s", page.data);
}

const Command command_manual = {
    .name = "manual",
    .summary = "Print a manual page, for man to show",
    .operands = "[PAGE]",
    .details = "PAGE is darn, which is the default, darnd, darn-sandboxd or darn.yaml.",
    .examples = "darn manual | man -l -\n"
                "darn manual darn.yaml > darn.yaml.5",
    .run = manual,
};

static int schema(const Invocation *call, Error *err) {
    (void) call;
    (void) err;
    fputs(config_schema, stdout);
    return EXIT_DONE;
}

const Command command_schema = {
    .name = "schema",
    .summary = "Print the JSON Schema of darn.yaml and .darn.yaml, for editors",
    .examples = "darn schema > darn.schema.json",
    .run = schema,
};
