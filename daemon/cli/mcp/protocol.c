/* JSON-RPC, and the methods of the Model Context Protocol. What a model can mend, such as a wrong argument, is a tool's
 * error, which it gets to read; a malformed request is the protocol's. */
#include "base/text.h"
#include "base/utf8.h"
#include "cli/mcp/session.h"

static const char *const versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

static void message_send(Session *session, json_t *members) {
    SCOPED(json_release) json_t *message = json_pack("{s:s}", "jsonrpc", "2.0");

    json_object_update_new(message, members);
    json_append_line(&session->output, message);
}

static void answer(Session *session, const json_t *id, json_t *result) {
    message_send(session, json_pack("{s:O, s:o}", "id", id, "result", result));
}

void protocol_refuse(Session *session, const json_t *id, int code, const char *format, ...) {
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format);
    message_send(session,
                 json_pack("{s:O?, s:{s:i, s:o}}", "id", id, "error", "code", code, "message", json_text(text)));
}

/* The text repeats the structured result, for clients that know none. */
void protocol_answer_call(Session *session, const json_t *id, const json_t *result, const char *failure) {
    SCOPED(memory_release) char *text = result ? json_dumps(result, JSON_COMPACT | JSON_REAL_PRECISION(12)) : NULL;

    answer(session, id,
           json_pack("{s:[{s:s, s:o}], s:O*, s:b}", "content", "type", "text", "text", json_text(text ?: failure),
                     "structuredContent", result, "isError", !result));
}

void protocol_progress(Session *session, const json_t *token, int64_t step, const char *message) {
    message_send(session, json_pack("{s:s, s:{s:O, s:I, s:s}}", "method", "notifications/progress", "params",
                                    "progressToken", token, "progress", (json_int_t) step, "message", message));
}

/* The string under 'key', unless a NUL would cut it short. */
static const char *word_get(const json_t *object, const char *key) {
    const char *text = json_get_text(object, key);
    return text && strlen(text) == json_string_length(json_object_get(object, key)) ? text : NULL;
}

static json_t *identifier_get(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_string(value) || json_is_integer(value) ? value : NULL;
}

static void on_initialize(Session *session, json_t *id, const json_t *params) {
    const char *wanted = word_get(params, "protocolVersion"), *version = versions[0];

    if (!wanted) {
        protocol_refuse(session, id, RPC_INVALID_PARAMS, "'protocolVersion' must be a string");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        version = text_equal(versions[i], wanted) ? wanted : version;
    answer(session, id,
           json_pack("{s:s, s:{s:{}}, s:{s:s, s:s}, s:O}", "protocolVersion", version, "capabilities", "tools",
                     "serverInfo", "name", "darn", "version", DARN_VERSION, "instructions",
                     json_object_get(session->catalog, "instructions")));
}

static json_t *tools_list(const Session *session) {
    json_t *tools = json_array();

    FOR_EACH_ITEM (tool, json_object_get(session->catalog, "tools"))
        if (catalog_permits(tool, session->profile))
            json_array_append(tools, tool);
    return json_pack("{s:o}", "tools", tools);
}

static void on_tools_call(Session *session, json_t *id, const json_t *params) {
    const char *name = word_get(params, "name");
    const Tool *tool = catalog_tool(name);
    json_t *given = json_object_get(params, "arguments");
    json_t *token = identifier_get(json_object_get(params, "_meta"), "progressToken");
    SCOPED(json_release) json_t *arguments = given && !json_is_null(given) ? json_incref(given) : json_object();
    const json_t *schema = json_object_get(catalog_definition(session->catalog, name), "inputSchema");
    Error err = {0};

    if (!tool)
        protocol_refuse(session, id, RPC_INVALID_PARAMS, "there is no tool '%.64s'", name ?: "");
    else if (!json_is_object(arguments))
        protocol_refuse(session, id, RPC_INVALID_PARAMS, "'arguments' must be an object");
    else if (arguments_check(schema, arguments, &err) < 0 || calls_add(session, id, token, tool, arguments, &err) < 0)
        protocol_answer_call(session, id, NULL, err.message);
}

static void request_serve(Session *session, json_t *id, const char *method, const json_t *params) {
    if (calls_have(session, id))
        protocol_refuse(session, id, RPC_INVALID_REQUEST, "a request with this id is still under way");
    else if (!TEXT_IS_ANY(method, "initialize", "ping", "tools/list", "tools/call"))
        protocol_refuse(session, id, RPC_NO_METHOD, "there is no method '%.64s'", method);
    else if (params && !json_is_object(params) && !json_is_null(params))
        protocol_refuse(session, id, RPC_INVALID_PARAMS, "'params' must be an object");
    else if (text_equal(method, "initialize"))
        on_initialize(session, id, params);
    else if (text_equal(method, "tools/call"))
        on_tools_call(session, id, params);
    else
        answer(session, id, text_equal(method, "ping") ? json_object() : tools_list(session));
}

static void message_serve(Session *session, const json_t *message) {
    const char *method = word_get(message, "method");
    const json_t *params = json_object_get(message, "params");
    json_t *id = identifier_get(message, "id");

    /* We ask nothing, so a response is stray, and answering it could start an exchange without end. */
    if (!json_object_get(message, "method") &&
        (json_object_get(message, "result") || json_object_get(message, "error")))
        return;
    if (json_is_array(message))
        protocol_refuse(session, NULL, RPC_INVALID_REQUEST, "batches are not supported: send one message on each line");
    else if (!text_equal(word_get(message, "jsonrpc"), "2.0") || !method)
        protocol_refuse(session, id, RPC_INVALID_REQUEST, "a message needs \"jsonrpc\": \"2.0\" and a method");
    else if (id)
        request_serve(session, id, method, params);
    else if (json_object_get(message, "id"))
        protocol_refuse(session, NULL, RPC_INVALID_REQUEST, "an id must be a string or an integer");
    else if (text_equal(method, "notifications/cancelled") && identifier_get(params, "requestId"))
        calls_cancel(session, identifier_get(params, "requestId"));
}

void protocol_receive(Session *session, const char *line, size_t size) {
    size_t start = utf8_bom_size(line);
    json_error_t error;

    while (start < size && line[start] && strchr(" \t\r", line[start]))
        start++;
    if (start == size)
        return;
    /* NUL is let through here, so that its refusal can carry the request's id. */
    SCOPED(json_release)
    json_t *message =
        json_loadb(line + start, size - start, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (message)
        message_serve(session, message);
    else
        protocol_refuse(session, NULL, RPC_PARSE_ERROR, "this is not JSON: %s", error.text);
}
