#include "sandbox/service/requests/command.h"

#include "base/fs.h"
#include "base/text.h"
#include "sandbox/service/storage/layout.h"

static int texts_decode(const json_t *array, Strings *out, Error *err) {
    FOR_EACH_ITEM (item, array) {
        char *text = NULL;
        int r = request_text(item, &text, err);
        if (r < 0)
            return r;
        strings_adopt(out, text);
    }
    return 0;
}

static int environment_build(const json_t *request, const json_t *policy, Strings *out, Error *err) {
    bool as_root = json_get_bool(request, "as_root");
    SCOPED(strings_release) Strings all = {0};
    SCOPED(json_release) json_t *seen = json_object();
    const char *name;
    json_t *value;

    strings_add(&all, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    strings_add(&all, as_root ? "HOME=/root" : "HOME=" USER_HOME);
    strings_add(&all, as_root ? "USER=root" : "USER=" USER_NAME);
    strings_add(&all, "LANG=C.UTF-8");
    strings_add(&all, "TMPDIR=/tmp");
    if (json_get_bool(request, "terminal"))
        strings_add(&all, "TERM=xterm");
    json_object_foreach (json_object_get(policy, "env"), name, value) {
        strings_adopt(&all, xformat("%s=%s", name, json_string_value(value)));
    }
    int r = texts_decode(json_object_get(request, "env"), &all, err);

    /* The last setting of a name wins. */
    for (size_t i = all.count; r >= 0 && i-- > 0;) {
        const char *variable = all.items[i];
        size_t length = strcspn(variable, "=");
        if (length == 0 || !variable[length])
            return error_set(err, -EINVAL, "'%.*s' is not of the form NAME=value", (int) length, variable);
        if (!json_object_getn(seen, variable, length))
            strings_add(out, variable);
        json_object_setn_new_nocheck(seen, variable, length, json_true());
    }
    return r;
}

int command_encode(const ServiceCall *call, InitRequest *ret_request, Buffer *out_words, Error *err) {
    SCOPED(strings_release) Strings argv = {0}, env = {0};
    SCOPED(memory_release) char *directory = NULL;

    int r = texts_decode(json_object_get(call->request, "argv"), &argv, err);
    if (r < 0 || (r = environment_build(call->request, call->sandbox->policy, &env, err)) < 0 ||
        (r = request_text(json_object_get(call->request, "directory"), &directory, err)) < 0)
        return r;
    if (json_get_bool(call->request, "as_root") && (r = rootless_check_root(err)) < 0)
        return r;
    if (argv.count == 0)
        return error_set(err, -EINVAL, "the command is empty");
    if (*directory && !text_equal(directory, ".") && !path_is_clean(directory))
        return error_set(err, -EINVAL, "'%s' is not a plain path inside the project", directory);

    buffer_printf(out_words, "%s/%s", call->sandbox->root, directory);
    buffer_append(out_words, "", 1);
    strings_pack(&argv, out_words);
    strings_pack(&env, out_words);
    *ret_request = (InitRequest){
        .id = json_get_bool(call->request, "as_root") ? 0 : USER_ID,
        .argument_count = (uint32_t) argv.count,
        .variable_count = (uint32_t) env.count,
        .terminal = json_get_bool(call->request, "terminal"),
        .window = {.ws_row = (unsigned short) json_get_int(call->request, "rows"),
                   .ws_col = (unsigned short) json_get_int(call->request, "columns")},
    };
    return 0;
}
