/* The tools read and write. */
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/mcp/tool.h"
#include "sandbox/source.h"
#include "words/base64.h"

#define FILE_LIMIT (32 * MIB)

/* The argument "path" as a clean path below the sandbox's root. The caller frees it. */
static int path_resolve(const ToolCall *call, const json_t *sandbox, char **ret_path, Error *err) {
    const char *given = json_get_label(call->arguments, "path"), *root = json_get_label(sandbox, "root");
    SCOPED(memory_release) char *prefix = source_path(source_of(sandbox), "prefix_bytes");
    SCOPED(memory_release) char *whole = *given == '/' ? xstrdup(given) : xformat("%s/%s/%s", root, prefix, given);
    SCOPED(strings_release) Strings parts = {0};
    SCOPED(buffer_release) Buffer clean = {0};

    strings_split(&parts, whole, strlen(whole), '/');
    FOR_EACH_STRING (part, &parts) {
        if (text_equal(part, "..") && clean.size > 0)
            clean.data[clean.size = (size_t) (strrchr(clean.data, '/') - clean.data)] = '\0';
        else if (!text_equal(part, ".") && !text_equal(part, ".."))
            buffer_printf(&clean, "/%s", part);
    }
    const char *below = text_after(text_after(buffer_text(&clean), root) ?: "", "/");
    if (!below || !path_is_clean(below))
        return error_set(err, -EINVAL, "'%.300s' is no file of the project, which is in %s; `exec` reaches the rest",
                         given, root);
    *ret_path = xstrdup(below);
    return 0;
}

static int kind_check(const char *path, const Entry *entry, Error *err) {
    if (entry->mode == ENTRY_DIRECTORY)
        return error_set(err, -EISDIR, "'%s' is a folder; `exec` can list it", path);
    if (entry->mode == ENTRY_LINK)
        return error_set(err, -ELOOP, "'%s' is a symbolic link to '%.300s', and no link is followed", path,
                         buffer_text(&entry->content));
    return entry->mode == ENTRY_OTHER ? error_set(err, -EINVAL, "'%s' is not a regular file", path) : 0;
}

static bool is_text(const Buffer *content) {
    SCOPED(json_release) json_t *valid = json_stringn(buffer_text(content), content->size);
    return valid && strlen(buffer_text(content)) == content->size;
}

/* A piece of text begins and ends with a whole character. */
static json_t *piece_document(const Buffer *content, size_t offset, size_t limit) {
    SCOPED(buffer_release) Buffer piece = {0};
    const char *data = buffer_text(content);
    bool textual = is_text(content);

    size_t start = textual ? clip_boundary(data, offset) : offset;
    size_t end = content->size - start < limit ? content->size : start + limit;
    end = textual ? clip_boundary(data, end) : end;
    if (textual)
        buffer_append(&piece, data + start, end - start);
    else
        base64_encode(data + start, end - start, &piece);
    return json_pack("{s:I, s:s, s:o?, s:s}", "size", (json_int_t) content->size, "encoding",
                     textual ? "utf-8" : "base64", "next_offset",
                     end < content->size ? json_integer((json_int_t) end) : NULL, "content", buffer_text(&piece));
}

int tool_read(ToolCall *call, Error *err) {
    size_t offset = (size_t) json_get_int(call->arguments, "offset");
    SCOPED(memory_release) char *path = NULL;
    SCOPED(entry_release) Entry entry = {0};

    int r = path_resolve(call, call->sandbox, &path, err);
    if (r < 0)
        return r;
    r = sandbox_read(call->client, json_get_label(call->sandbox, "name"), path, FILE_LIMIT, &entry, err);
    if (r == -EFBIG)
        return error_set(err, r, "'%s' is larger than %s; `exec` can read a part", path, size_text(FILE_LIMIT).text);
    if (r < 0 || (r = kind_check(path, &entry, err)) < 0)
        return r;
    if (entry.mode == ENTRY_ABSENT)
        return error_set(err, -ENOENT, "there is no file '%s', or a symbolic link leads to it", path);
    if (offset > entry.content.size)
        return error_set(err, -EINVAL, "'offset' is past the end: '%s' has %zu bytes", path, entry.content.size);
    call->result = piece_document(&entry.content, offset, (size_t) json_get_int(call->arguments, "max_bytes"));
    json_set_text(call->result, "path", path);
    return json_object_set_new(call->result, "executable", json_boolean(entry.mode == ENTRY_EXECUTABLE));
}

/* An upload replaces whatever is in its way, and a slip in a path must not cost a folder or a link. */
static int way_check(SandboxClient *client, const char *name, const char *path, EntryMode *ret_mode, Error *err) {
    for (const char *end = path;; end++) {
        end = strchrnul(end, '/');
        SCOPED(memory_release) char *step = xstrndup(path, (size_t) (end - path));
        SCOPED(entry_release) Entry entry = {0};
        int r = sandbox_read(client, name, step, FILE_LIMIT, &entry, err);
        if (r < 0 && r != -EFBIG)
            return r;
        *err = (Error){0};
        *ret_mode = r == -EFBIG ? ENTRY_FILE : entry.mode;
        if (!*end || *ret_mode == ENTRY_ABSENT || *ret_mode == ENTRY_LINK)
            return kind_check(step, &entry, err);
        if (*ret_mode != ENTRY_DIRECTORY)
            return error_set(err, -ENOTDIR, "'%s' is not a folder", step);
    }
}

int tool_write(ToolCall *call, Error *err) {
    const json_t *executable = json_object_get(call->arguments, "executable");
    const char *given = json_get_label(call->arguments, "content");
    SCOPED(json_release) json_t *sandbox = NULL;
    SCOPED(memory_release) char *path = NULL;
    SCOPED(buffer_release) Buffer content = {0};
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;
    EntryMode before = ENTRY_ABSENT;

    if (!text_equal(json_get_text(call->arguments, "encoding"), "base64"))
        buffer_puts(&content, given);
    else if (!base64_decode(given, &content))
        return error_set(err, -EINVAL, "'content' is not base64");
    int r = tool_sandbox(call, NULL, &sandbox, err);
    if (r < 0 || (r = path_resolve(call, sandbox, &path, err)) < 0)
        return r;
    const char *name = json_get_label(sandbox, "name");
    r = way_check(call->client, name, path, &before, err);
    if (r < 0 || (r = sandbox_upload_begin(call->client, name, &upload, err)) < 0)
        return r;

    bool runs = executable ? json_is_true(executable) : before == ENTRY_EXECUTABLE;
    r = sandbox_upload_entry(upload, path, runs ? ENTRY_EXECUTABLE : ENTRY_FILE, buffer_text(&content), content.size,
                             err);
    if (r < 0 || (r = sandbox_upload_finish(upload, err)) < 0)
        return r;
    call->result = json_pack("{s:o, s:I, s:b}", "path", json_text(path), "size", (json_int_t) content.size, "created",
                             before == ENTRY_ABSENT);
    return 0;
}
