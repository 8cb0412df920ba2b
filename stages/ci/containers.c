#include "stages/ci/containers.h"

#include "base/text.h"
#include "stages/common/pattern.h"
#include "stages/common/shell.h"

static json_t *texts_of(const json_t *env) {
    json_t *texts = json_object();

    FOR_EACH_PAIR (name, value, env) {
        SCOPED(memory_release) char *text = value_text(value);
        json_set_text(texts, name, text);
    }
    return texts;
}

/* Where Docker would choose the host's port, it is the container's. */
static int ports_read(const json_t *written, json_t *service, json_t *out_context, Error *err) {
    FOR_EACH_ITEM (item, written) {
        SCOPED(memory_release) char *text = value_text(item);
        Match match;

        if (!MATCHES("^(?:[\\d.]{7,}:)?(?:(\\d{0,5}):)?(\\d{1,5})(?:/tcp)?$", text, &match))
            return error_set(err, -ENOTSUP, "the port '%.60s' of a service is not HOST:CONTAINER over TCP", text);
        long inner = strtol(match.group[2], NULL, 10), outer = strtol(match.group[1], NULL, 10) ?: inner;
        json_array_append_new(json_object_get(service, "ports"),
                              json_pack("{s:i, s:i}", "host", (int) outer, "container", (int) inner));
        json_object_set_new(out_context, match.group[2], json_sprintf("%ld", outer));
    }
    return 0;
}

/* These are words for `docker create`. */
static void options_read(const char *options, json_t *service) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};
    SCOPED(memory_release) char *line = xformat("docker %s", options);

    for (char *at = line; (at = strchr(at, '\n'));)
        *at = ' ';
    shell_split(line, &commands);
    for (char **word = commands.items[0].items; *word; word++) {
        const char *equals = strchr(*word, '='), *value = equals ? equals + 1 : word[1] ?: "";
        SCOPED(memory_release) char *name = xstrndup(*word, strcspn(*word, "="));
        SCOPED(memory_release) char *variable = xstrndup(value, strcspn(value, "="));

        if (text_equal(name, "--health-cmd"))
            json_set_text(service, "health", value);
        else if (text_equal(name, "--entrypoint"))
            json_object_set_new(service, "entrypoint", json_pack("[o]", json_text(value)));
        else if (TEXT_IS_ANY(name, "-e", "--env") && strchr(value, '='))
            json_set_text(json_object_get(service, "env"), variable, strchr(value, '=') + 1);
    }
}

int containers_read(const CiReader *reader, const json_t *definition, const json_t *contexts, json_t *job,
                    json_t *program, Error *err) {
    const ExpressionScope scope = {.contexts = contexts};
    const json_t *written = json_object_get(definition, "services");
    SCOPED(json_release) json_t *container = NULL, *services = NULL, *list = json_array(), *context = json_object();

    int r = template_value(&scope, json_object_get(definition, "container"), &container, err);
    if (r < 0 || (r = template_value(&scope, written, &services, err)) < 0)
        return r;
    const char *image = json_string_value(container) ?: json_get_label(container, "image");
    if (*image) {
        json_object_set_new(job, "image", image_with_tag(text_after(image, "docker://") ?: image));
        json_array_insert(json_object_get(program, "env"), 0,
                          json_object_get(json_object_get(definition, "container"), "env") ?: json_null());
        json_set_text(program, "shell", "sh");
    }
    FOR_EACH_PAIR (name, settings, services) {
        image = json_string_value(settings) ?: json_get_label(settings, "image");
        if (!*image)
            continue;
        json_int_t line = reader_line(reader, json_object_get(written, name)) ?: json_get_int(job, "line");
        json_t *ports = json_object();
        json_t *service = json_pack("{s:s, s:o, s:o, s:[], s:O, s:I}", "name", name, "image", image_with_tag(image),
                                    "env", texts_of(json_object_get(settings, "env")), "ports", "file",
                                    json_object_get(job, "file"), "line", line);
        json_array_append_new(list, service);
        json_object_set_new(context, name, json_pack("{s:s, s:o}", "id", name, "ports", ports));
        options_read(json_get_label(settings, "options"), service);
        if ((r = ports_read(json_object_get(settings, "ports"), service, ports, err)) < 0)
            return r;
    }
    if (json_array_size(list) > 0)
        json_object_set(job, "services", list);
    json_object_set_new(json_object_get(program, "contexts"), "job",
                        json_pack("{s:s, s:O}", "status", "success", "services", context));
    return 0;
}
