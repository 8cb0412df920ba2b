#include "stages/prepare/left_out.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/prepare/workspace.h"

enum { KEPT_LIMIT = 10000, LIST_LIMIT = 100, TEXT_LIMIT = 3 };

/* There are many of these, and a build makes them again. */
static bool is_object(const char *path) {
    return glob_match_words("*.o *.lo", path_name(path));
}

void left_out_add(const Workspace *workspace, const char *path, const char *why, const char *flag, const char *value) {
    SCOPED(memory_release) char *word = text_shell_quote(value), *option = xformat("%s %s", flag, word);

    if (workspace->left_out && json_array_size(workspace->left_out) < (is_object(path) ? KEPT_LIMIT / 2 : KEPT_LIMIT))
        json_array_append_new(workspace->left_out, json_pack("{s:o, s:o, s:o}", "path", json_text(path), "why",
                                                             json_text(why), "option", json_text(option)));
}

static bool is_shown(const Workspace *workspace, const char *path) {
    const Toolchains *toolchains = &workspace->policy.toolchains;

    for (size_t i = 0; i < toolchains->count; i++)
        if (text_equal(path, toolchains->items[i].path) || path_below(path, toolchains->items[i].path))
            return true;
    return text_equal(path, workspace->root) || path_below(path, workspace->root) ||
           glob_match_words("/usr /etc /opt /bin /sbin /lib /lib64 /dev /proc /sys", path + 1);
}

/* Only the first step counts: what is exposed there shows what the rest of the way leads to. */
void left_out_add_link(const Workspace *workspace, const char *path) {
    SCOPED(memory_release) char *link = path_within(workspace->root, path), *folder = path_parent(link);
    SCOPED(strings_release) Strings parts = {0}, kept = {0};
    char target[PATH_MAX] = "";

    if (readlink(link, target, sizeof target - 1) < 0 || access(link, F_OK) < 0)
        return;
    SCOPED(memory_release) char *joined = path_within(*target == '/' ? "" : folder, target);
    strings_split(&parts, joined, strlen(joined), '/');
    FOR_EACH_STRING (part, &parts) {
        if (text_equal(part, "..") && kept.count > 0) {
            kept.count--;
            free(MOVE(kept.items[kept.count]));
        } else if (!text_equal(part, "..") && !text_equal(part, ".")) {
            strings_add(&kept, part);
        }
    }
    SCOPED(memory_release) char *rest = strings_join(&kept, "/"), *place = xformat("/%s", rest);
    if (!is_shown(workspace, place))
        left_out_add(workspace, path, "a link out of the checkout", "--expose", place);
}

json_t *left_out_list(const Workspace *workspace, const char *output) {
    SCOPED(json_release) json_t *others = json_array();
    json_t *list = json_array();

    FOR_EACH_ITEM (item, workspace->left_out) {
        const char *name = path_name(json_get_label(item, "path"));
        if (strstr(output, name))
            json_array_append_new(list, json_deep_copy(item));
        else if (!is_object(name) && json_array_size(others) < LIST_LIMIT)
            json_array_append_new(others, json_deep_copy(item));
    }
    json_array_extend(list, others);
    while (json_array_size(list) > LIST_LIMIT)
        json_array_remove(list, json_array_size(list) - 1);
    return list;
}

char *left_out_text(const json_t *list) {
    Buffer text = {0};

    FOR_EACH_ITEM (item, list)
        if (item_index < TEXT_LIMIT)
            buffer_printf(&text, "%s'%.100s' (%.200s)", item_index == 0 ? "; the sandbox lacks " : ", ",
                          json_get_label(item, "path"), json_get_label(item, "option"));
    if (json_array_size(list) > TEXT_LIMIT)
        buffer_puts(&text, " and more");
    return buffer_take(&text);
}

int left_out_explain(const Workspace *workspace, int code, Error *err) {
    SCOPED(json_release) json_t *list = left_out_list(workspace, err->message);
    SCOPED(memory_release) char *clause = left_out_text(list);
    Error cause = *err;

    return code == -EINTR || !*clause ? code : error_set(err, code, "%s%s", cause.message, clause);
}
