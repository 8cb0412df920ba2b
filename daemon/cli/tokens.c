/* darn token and darn login */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/control.h"

/* As --role takes them. The caller frees it. */
static char *roles_describe(const json_t *holder) {
    SCOPED(strings_release) Strings grants = {0};

    FOR_EACH_PAIR (project, role, json_object_get(holder, "roles"))
        strings_adopt(&grants, text_equal(project, "*") ? xstrdup(json_string_value(role))
                                                        : xformat("%s:%s", project, json_string_value(role)));
    return strings_join(&grants, ", ");
}

static int grants_read(const Invocation *call, json_t *grants, Error *err) {
    SCOPED(strings_release) Strings roles = {0}, projects = {0};

    invocation_values(call, "role", &roles);
    invocation_values(call, "project", &projects);
    FOR_EACH_STRING (role, &roles) {
        if (projects.count > 0 && strchr(role, ':'))
            return error_set(err, -EINVAL, "name projects either with --project or as in --role %.80s", role);
        if (projects.count == 0)
            json_array_append_new(grants, json_text(role));
        FOR_EACH_STRING (project, &projects) {
            SCOPED(memory_release) char *grant = xformat("%s:%s", project, role);
            json_array_append_new(grants, json_text(grant));
        }
    }
    return 0;
}

static int token_create(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_pack("{s:[]}", "grants"), *token = NULL;
    const char *expires = invocation_value(call, "expires");
    uint64_t lifetime = 0;

    if (expires && (duration_parse(expires, &lifetime, err) < 0 || lifetime == 0))
        return error_set(err, -EINVAL, "--expires takes a duration, as in 90d, not '%.40s'", expires);
    json_set_text(fields, "name", invocation_operand(call, 0));
    json_set_int(fields, "lifetime", (int64_t) lifetime);
    int r = grants_read(call, json_object_get(fields, "grants"), err);
    if (r < 0 || (r = control_call(call, "token-create", fields, &token, err)) < 0)
        return r;
    SCOPED(memory_release) char *roles = roles_describe(token);
    if (!call->json)
        print_styled(stderr, STYLE_PLAIN, "The token %s (%s) is shown only this once:\n", json_get_label(token, "name"),
                     roles);
    return print_result(call->json, token, "%s\n", json_get_label(token, "token"));
}

static void roles_add(Table *table, const json_t *token) {
    SCOPED(memory_release) char *roles = roles_describe(token);
    table_cell(table, STYLE_PLAIN, "%s", roles);
}

static int token_list(const Invocation *call, Error *err) {
    static const RowList list = {
        "No tokens.",
        .columns = {{"NAME", .key = "name"},
                    {"ROLES", .add = roles_add},
                    {"CREATED", .key = "created"},
                    {"BY", .key = "creator"},
                    {"EXPIRES", "expires", .kind = CELL_OPTIONAL},
                    {"USED", "used", .kind = CELL_OPTIONAL}},
    };
    return control_list(call, "token-list", NULL, &list, err);
}

static int token_revoke(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *result = NULL;

    json_set_text(fields, "name", invocation_operand(call, 0));
    int r = control_call(call, "token-revoke", fields, &result, err);
    if (r < 0)
        return r;
    return print_result(call->json, result, "Revoked %s, and ended its sessions.\n", json_get_label(result, "name"));
}

static int login(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *link = NULL;

    int r = control_call(call, "login-link", NULL, &link, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *roles = roles_describe(link);
    if (!call->json)
        print_styled(stderr, STYLE_PLAIN, "This link logs in as %s (%s). It works once, within 10 minutes:\n",
                     json_get_label(link, "name"), roles);
    return print_result(call->json, link, "%s\n", json_get_label(link, "url"));
}

static const CommandOption create_options[] = {
    {.name = "role", .value = "[PROJECT:]ROLE", .help = "viewer, submitter, approver or admin", .repeats = true},
    {.name = "project", .value = "PROJECT", .help = "give the role only in this project", .repeats = true},
    {.name = "expires", .value = "TIME", .help = "end it after this long, as in 90d (default: never)"},
    {0},
};

static const Command command_create = {
    .name = "create",
    .summary = "Make a token, and print it once",
    .operands = "NAME",
    .details = "A role without a project holds in every project. darnd keeps only the token's hash.",
    .examples = "darn token create prometheus --role viewer\n"
                "darn token create on-call --role viewer --role shop:approver --expires 90d",
    .options = create_options,
    .run = token_create,
};

static const Command command_list = {
    .name = "list",
    .summary = "List the tokens, their roles and roughly when they were last used",
    .examples = "darn token list",
    .run = token_list,
};

static const Command command_revoke = {
    .name = "revoke",
    .summary = "End a token and its sessions at once",
    .operands = "NAME",
    .examples = "darn token revoke on-call",
    .run = token_revoke,
};

static const Command *const token_commands[] = {&command_create, &command_list, &command_revoke, NULL};

const Command command_token = {
    .name = "token",
    .summary = "Manage the tokens for the API and the console",
    .operands = "COMMAND",
    .details = "These need the role admin in every project.",
    .examples = "darn token create prometheus --role viewer\n"
                "darn token list",
    .commands = token_commands,
};

const Command command_login = {
    .name = "login",
    .summary = "Print a one-time link that logs you in to the console",
    .details = "The session has your own name and roles.",
    .examples = "darn login\n"
                "xdg-open \"$(darn login)\"",
    .run = login,
};
