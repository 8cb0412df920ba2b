#include "cli/sandbox/sandbox.h"

#include "base/text.h"
#include "cli/output.h"
#include "sandbox/source.h"

int sandbox_refusal(int r) {
    return r == -ENOENT || r == -EEXIST || r == -EBUSY || r == -EDQUOT ? COMMAND_FAILED : r == -EPERM ? -EINVAL : r;
}

int sandbox_name_check(const char *what, const char *name, Error *err) {
    if (text_is_name(name))
        return 0;
    return error_set(err, -EINVAL,
                     "'%.80s' cannot name a %s: use up to 64 letters, digits, '.', '_' and '-', starting with a "
                     "letter or digit",
                     name, what);
}

int sandbox_new_tag_check(const char *tag, Error *err) {
    if (text_equal(tag, SANDBOX_SOURCE_TAG))
        return error_set(err, -EINVAL, "the tag '" SANDBOX_SOURCE_TAG "' is kept for a sandbox as it was created");
    return sandbox_name_check("snapshot", tag, err);
}

int sandbox_find(SandboxClient *client, const char *name, json_t **ret_sandbox, Error *err) {
    int r = sandbox_describe(client, name, ret_sandbox, err);
    if (r == -ENOENT)
        return error_set(err, COMMAND_FAILED, "there is no sandbox '%s'; `darn sandbox list` shows yours", name);
    return r;
}

int sandbox_operand_open(const Invocation *call, SandboxClient **ret_client, json_t **ret_sandbox, Error *err) {
    const char *name = invocation_operand(call, 0);

    int r = sandbox_name_check("sandbox", name, err);
    if (r >= 0)
        r = sandbox_connect(call->state, ret_client, err);
    return r < 0 ? r : sandbox_find(*ret_client, name, ret_sandbox, err);
}

int sandbox_traffic_store(SandboxClient *client, const json_t *sandbox, int64_t bytes, Error *err) {
    json_t *traffic =
        json_pack("{s:O, s:I}", "of", json_object_get(sandbox, "created_usec"), "bytes", (json_int_t) bytes);
    return source_label_set(client, json_get_label(sandbox, "name"), "traffic", traffic, err);
}

int sandbox_return(SandboxClient *client, const json_t *sandbox, const char *tag, Error *err) {
    int r = sandbox_rollback(client, json_get_label(sandbox, "name"), tag, err);
    if (r >= 0 && sandbox_traffic(sandbox) > 0)
        (void) sandbox_traffic_store(client, sandbox, sandbox_traffic(sandbox),
                                     IGNORE_ERROR("the count is only shown"));
    return r;
}

int sandbox_conclude(const Invocation *call, SandboxClient *client, const char *name, const char *line, Error *err) {
    SCOPED(json_release) json_t *sandbox = NULL, *document = NULL;

    int r = call->json ? sandbox_find(client, name, &sandbox, err) : 0;
    if (r < 0)
        return r;
    document = call->json ? sandbox_document(sandbox) : NULL;
    return print_result(call->json, document, "%s\n", line);
}
