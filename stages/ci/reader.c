#include "stages/ci/reader.h"

#include <assert.h>

#include "base/embed.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/utf8.h"
#include "config/document.h"
#include "stages/common/pattern.h"

enum { EFFORT_LIMIT = 100000 };
#define FILE_LIMIT MIB
#define WEIGHT_LIMIT (4 * MIB)

EMBED_TEXT(action_data, "config/ci/actions.yml");
EMBED_TEXT(command_data, "config/ci/commands.yml");
EMBED_TEXT(tool_data, "config/ci/tools.yml");

void reader_release(CiReader *reader) {
    json_release(&reader->jobs);
    json_release(&reader->files);
    json_release(&reader->lines);
    strings_release(&reader->paths);
}

const Strings *reader_paths(CiReader *reader) {
    if (reader->paths.count == 0)
        (void) repo_changes(reader->source->repo, NULL, reader->source->commit, &reader->paths,
                            IGNORE_ERROR("preparing the commit says why"));
    return &reader->paths;
}

int reader_spend(CiReader *reader, Error *err) {
    return ++reader->effort > EFFORT_LIMIT
               ? error_set(err, -E2BIG, "the workflows come to more than %d jobs and steps", EFFORT_LIMIT)
               : 0;
}

static json_t *scalar_convert(const Node *node, bool typed) {
    if (node->plain && TEXT_IS_ANY(node->text, "true", "True", "TRUE", "false", "False", "FALSE"))
        return json_boolean(strchr("tT", *node->text));
    if (node->plain && typed && MATCHES("^-?(?:0|[1-9]\\d{0,14})(?:\\.\\d{1,15})?$", node->text, NULL))
        return strchr(node->text, '.') ? json_real(strtod(node->text, NULL))
                                       : json_integer(strtoll(node->text, NULL, 10));
    return json_text(node->text);
}

static json_t *node_convert(const Node *node, size_t line, bool typed, json_t *lines) {
    if (node->kind == NODE_NULL || node->kind == NODE_SCALAR)
        return node->kind == NODE_NULL ? json_null() : scalar_convert(node, typed);

    json_t *value = node->kind == NODE_LIST ? json_array() : json_object();
    FOR_EACH_MEMBER (member, node) {
        json_t *inner = node_convert(member->value, member->line, typed, lines);
        (void) (member->key ? json_object_set_new(value, member->key, inner) : json_array_append_new(value, inner));
    }
    if (lines && node->kind == NODE_MAP) {
        SCOPED(memory_release) char *address = xformat("%p", (void *) value);
        json_set_int(lines, address, (int64_t) line);
    }
    return node->is_reference ? json_pack("{s:o}", "!reference", value) : value;
}

int64_t reader_line(const CiReader *reader, const json_t *mapping) {
    SCOPED(memory_release) char *address = xformat("%p", (const void *) mapping);
    return json_get_int(reader->lines, address);
}

static int bytes_read(const CiReader *reader, const char *path, Buffer *out, Error *err) {
    SCOPED(entry_release) Entry entry = {0};

    int r = repo_path_is_valid(path)
                ? repo_read(reader->source->repo, reader->source->commit, path, FILE_LIMIT, &entry, err)
                : 0;
    if (r == -EFBIG)
        return error_set(err, r, "%s:1: it is larger than %s", path, size_text(FILE_LIMIT).text);
    if (r < 0 || !S_ISREG(entry.mode))
        return error_set(err, -ENOENT, "there is no file '%.200s'", path);
    buffer_append(out, entry.content.data, entry.content.size);
    return 0;
}

bool reader_text(const CiReader *reader, const char *path, Buffer *out) {
    int r = bytes_read(reader, path, out, IGNORE_ERROR("it counts as missing"));

    buffer_consume(out, utf8_bom_size(buffer_text(out)));
    return r >= 0;
}

int reader_file(CiReader *reader, const char *path, bool typed, const json_t **ret_value, Error *err) {
    SCOPED(document_release) Document document = {0};
    SCOPED(buffer_release) Buffer text = {0};

    if ((*ret_value = json_object_get(reader->files, path)))
        return 0;
    int r = bytes_read(reader, path, &text, err);
    if (r < 0 || (r = document_parse_foreign(path, &text, &document, err)) < 0)
        return r;
    if (document.root->weight > WEIGHT_LIMIT)
        return error_set(err, -EFBIG, "%s:1: with its aliases written out, it is larger than %s", path,
                         size_text(WEIGHT_LIMIT).text);
    if (document.root->kind != NODE_MAP && document.root->kind != NODE_NULL)
        return error_set(err, -EINVAL, "%s:%zu: it holds no mapping", path, document.root->line);

    json_t *value =
        document.root->kind == NODE_MAP ? node_convert(document.root, 1, typed, reader->lines) : json_object();
    if (document.header)
        json_object_set_new(value, "darn:header", node_convert(document.header, 1, typed, NULL));
    json_object_set_new_nocheck(reader->files, path, value);
    *ret_value = value;
    return 0;
}

const json_t *ci_data(CiData kind) {
    static const char *const texts[] = {
        [CI_ACTIONS] = action_data, [CI_COMMANDS] = command_data, [CI_TOOLS] = tool_data};
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static json_t *parsed[COUNT_OF(texts)];
    SCOPED(document_release) Document document = {0};
    Buffer text = {(char *) texts[kind], .size = 0};

    HOLD(&lock);
    if (parsed[kind])
        return parsed[kind];
    text.size = strlen(text.data);
    if (document_parse("", &text, &document, IGNORE_ERROR("the tests read these files")) >= 0)
        parsed[kind] = node_convert(document.root, 1, false, NULL);
    assert(parsed[kind]);
    return parsed[kind];
}

bool ci_text_is(const char *kind, const char *text) {
    return match_text(json_get_label(ci_data(CI_COMMANDS), kind), text ?: "");
}

json_t *list_of(json_t *value) {
    return json_is_array(value) ? json_copy(value) : json_is_string(value) ? json_pack("[O]", value) : json_array();
}

json_t *image_with_tag(const char *image) {
    const char *last = strrchr(image, '/') ?: image;
    return json_sprintf("%s%s", image, strpbrk(last, ":@") ? "" : ":latest");
}

/* The first capture of the first of the tool's patterns for that file that matches. The caller frees it. */
static char *version_in(const json_t *tool, const char *file, const Buffer *text) {
    const json_t *files = json_object_get(tool, "files");
    SCOPED(json_release) json_t *plain = json_pack("[O]", json_object_get(ci_data(CI_COMMANDS), "plain_version"));
    const json_t *patterns = json_object_get(files, path_name(file));

    FOR_EACH_ITEM (pattern, json_array_size(patterns) > 0 ? patterns : plain) {
        SCOPED(strings_release) Strings found = {0};
        match_all(json_string_value(pattern), text, &found);
        if (found.count > 0)
            return xstrdup(found.items[0]);
    }
    return NULL;
}

int tool_step(CiReader *reader, const char *tool, const char *version, const char *file, json_t **ret_step,
              Error *err) {
    const json_t *data = json_object_get(ci_data(CI_TOOLS), tool);
    SCOPED(memory_release) char *found = *version ? xstrdup(version) : NULL;
    SCOPED(json_release)
    json_t *files = *file ? json_pack("[o]", json_text(text_after(file, "./") ?: file))
                          : json_incref(json_object_get(data, "usual_files"));

    FOR_EACH_ITEM (name, found ? NULL : files) {
        SCOPED(buffer_release) Buffer text = {0};
        if (!found && reader_text(reader, json_string_value(name), &text))
            found = version_in(data, json_string_value(name), &text);
        else if (*file)
            return error_set(err, -ENOENT, "there is no file '%.200s' to give the version of %s", file, tool);
    }
    const char *chosen = found ?: json_get_text(data, "default");
    *ret_step =
        chosen ? json_pack("{s:s, s:o, s:i}", "tool", tool, "version", json_text(chosen), "kind", STEP_PREPARES) : NULL;
    return 0;
}
