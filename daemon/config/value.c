/* What each type of option makes of its node. */
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <strings.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "config/loader.h"

/* Linux takes no longer argument or variable. */
#define TEXT_LIMIT (127 * KIB)
#define SECRET_MAP_LIMIT 64
#define REFERENCE_LIMIT 512

static int scalar_text(const Node *node, bool may_be_blank, const char **ret_text, Error *err) {
    if (node->kind == NODE_LIST || node->kind == NODE_MAP)
        return error_set(err, -EINVAL, "must be one value, not a %s; put quotes around text that starts with [ or {",
                         node->kind == NODE_LIST ? "list" : "mapping");
    if (node->kind == NODE_NULL || (!may_be_blank && !node->text[strspn(node->text, " \t\r\n")]))
        return error_set(err, -EINVAL, "has no value%s", may_be_blank ? "; write \"\" for an empty one" : "");
    if (strlen(node->text) > TEXT_LIMIT)
        return error_set(err, -EINVAL, "is longer than %s", size_text(TEXT_LIMIT).text);
    *ret_text = node->text;
    return 0;
}

int loader_text(const Loader *loader, const Member *member, const char **ret_text) {
    return scalar_text(member->value, false, ret_text, loader->err) < 0 ? loader_blame(loader, member) : 0;
}

static int name_parse(const char *text, json_t **ret_value, Error *err) {
    if (!text_is_name(text))
        return error_set(err, -EINVAL,
                         "'%.64s' is not a name: use up to 64 letters, digits, '.', '_' or '-', starting with a letter "
                         "or digit",
                         text);
    *ret_value = json_text(text);
    return 0;
}

static int path_parse(const char *folder, const char *text, bool is_secret, json_t **ret_value, Error *err) {
    if (!folder)
        return error_set(err, -EINVAL, "only the operator's file may name a path on the host");
    if (text[0] == '~')
        return error_set(err, -EINVAL, "'~' would depend on who reads this file; write the whole path");

    while (text_after(text, "./"))
        text += 1 + strspn(text + 1, "/");
    SCOPED(memory_release)
    char *joined = text[0] == '/' ? xstrdup(text) : xformat("%s/%s", folder, text_equal(text, ".") ? "" : text);
    SCOPED(memory_release) char *path = path_absolute(joined);
    if (strlen(path) >= PATH_MAX || strpbrk(path, "\r\n"))
        return error_set(err, -EINVAL, "a path must be one line of under %d bytes", PATH_MAX);
    if (is_secret) {
        SCOPED(secret_release) Buffer secret = {0};
        int r = secret_read(path, &secret, err);
        if (r < 0)
            return r;
    }
    *ret_value = json_string(path);
    return *ret_value ? 0
                      : error_set(err, -EINVAL, "the name of this file's folder is not UTF-8; write the whole path");
}

static int secret_parse(const char *folder, const char *text, json_t **ret_value, Error *err) {
    const char *name = text_after(text, "credential:"), *directory = getenv("CREDENTIALS_DIRECTORY");

    if (!name || !folder)
        return path_parse(folder, text, true, ret_value, err);
    if (!text_is_name(name))
        return error_set(err, -EINVAL, "'%.64s' is not the name of a credential", name);
    if (text_empty(directory) || *directory != '/')
        return error_set(err, -EINVAL,
                         "the credential '%s' needs CREDENTIALS_DIRECTORY, which systemd sets for a unit with "
                         "LoadCredential=%s:FILE",
                         name, name);
    return path_parse(directory, name, true, ret_value, err);
}

static int bool_parse(const char *text, json_t **ret_value, Error *err) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *ret_value = json_boolean(i % 2);
            return 0;
        }
    return error_set(err, -EINVAL, "must be true or false, not '%.60s'", text);
}

static int integer_parse(const char *text, int64_t *ret_number, Error *err) {
    char *end = NULL;

    errno = 0;
    *ret_number = strtoll(text, &end, 10);
    if (*end || isspace((unsigned char) *text))
        return error_set(err, -EINVAL, "'%.60s' is not a whole number", text);
    return errno == 0 ? 0 : error_set(err, -EINVAL, "'%.60s' is out of range", text);
}

static int bound_fail(const Option *option, const char *side, int64_t bound, Error *err) {
    if (option->type == OPTION_INTEGER)
        return error_set(err, -EINVAL, "must be at %s %" PRId64, side, bound);
    return error_set(err, -EINVAL, "must be at %s %s", side,
                     (option->type == OPTION_SIZE ? size_text : duration_text)((uint64_t) bound).text);
}

static int number_parse(const Option *option, const char *text, json_t **ret_value, Error *err) {
    uint64_t quantity = 0;
    int64_t number = 0;
    int r = 0;

    if (option->type == OPTION_INTEGER) {
        r = integer_parse(text, &number, err);
    } else {
        r = (option->type == OPTION_SIZE ? size_parse : duration_parse)(text, &quantity, err);
        number = (int64_t) quantity;
    }
    if (r < 0)
        return r;
    if (number < option->least)
        return bound_fail(option, "least", option->least, err);
    if (option->most != 0 && number > option->most)
        return bound_fail(option, "most", option->most, err);
    *ret_value = json_integer(number);
    return 0;
}

static int scalar_parse(const Loader *loader, const Node *node, const Option *option, json_t **ret_value) {
    const char *text = NULL;
    Error *err = loader->err;

    int r = scalar_text(node, false, &text, err);
    if (r < 0)
        return r;
    switch (option->type) {
    case OPTION_NAME:
        return name_parse(text, ret_value, err);
    case OPTION_PATH:
        return path_parse(loader->folder, text, false, ret_value, err);
    case OPTION_SECRET_FILE:
        r = secret_parse(loader->folder, text, ret_value, err);
        if (r >= 0 && !json_has_string(loader->secret_files, json_string_value(*ret_value)))
            json_array_append(loader->secret_files, *ret_value);
        return r;
    case OPTION_BOOL:
        return bool_parse(text, ret_value, err);
    case OPTION_INTEGER:
    case OPTION_DURATION:
    case OPTION_SIZE:
        return number_parse(option, text, ret_value, err);
    case OPTION_TEXT:
        *ret_value = json_text(text);
        return 0;
    case OPTION_TEXT_LIST:
    case OPTION_TEXT_MAP:
    case OPTION_SECRET_MAP:
    case OPTION_SECTION:
        break;
    }
    abort();
}

/* One value alone is a list of one. */
static int items_load(const Loader *loader, const Member *member, const Option *option, json_t *list) {
    bool several = member->value->kind == NODE_LIST;

    for (size_t i = 0; i < (several ? member->value->count : 1); i++) {
        Member item = several ? member->value->members[i] : *member;
        json_t *value = NULL;
        item.key = member->key;
        int r = loader_value(loader, &item, option, &value);
        if (r < 0)
            return r;
        json_array_append_new(list, value);
    }
    return 0;
}

int loader_list(const Loader *loader, const Member *member, const Option *option, size_t most, json_t *out) {
    json_t *list = json_array();

    json_object_set_new(out, member->key, list);
    int r = member->value->kind == NODE_LIST ? loader_expect_list(loader, member, 0, most) : 0;
    return r < 0 ? r : items_load(loader, member, option, list);
}

static int text_map_load(const Loader *loader, const Member *member, json_t *map) {
    int r = loader_expect_map(loader, member, member->key);
    if (r < 0)
        return r;
    FOR_EACH_MEMBER (pair, member->value) {
        const char *text = NULL;
        if (!*pair->key || strchr(pair->key, '='))
            return loader_fail(loader, pair->line, "%s: write each entry as 'NAME: value'", member->key);
        if (scalar_text(pair->value, true, &text, loader->err) < 0)
            return loader_blame(loader, pair);
        json_set_text(map, pair->key, text);
    }
    return 0;
}

static int secret_map_load(const Loader *loader, const Member *member, json_t *map) {
    int r = loader_expect_map(loader, member, member->key);
    if (r < 0)
        return r;
    if (member->value->count > SECRET_MAP_LIMIT)
        return loader_fail(loader, member->line, "%s: more than %d entries", member->key, SECRET_MAP_LIMIT);
    FOR_EACH_MEMBER (pair, member->value) {
        json_t *path = NULL;
        if (loader_expect_name(loader, pair, "credential") < 0)
            return -EINVAL;
        if (scalar_parse(loader, pair->value, &(Option){.type = OPTION_SECRET_FILE}, &path) < 0)
            return loader_blame(loader, pair);
        json_object_set_new(map, pair->key, path);
    }
    return 0;
}

int loader_value(const Loader *loader, const Member *member, const Option *option, json_t **ret_value) {
    SCOPED(json_release) json_t *value = NULL;
    int r = 0;

    if (option->type == OPTION_TEXT_LIST) {
        value = json_array();
        r = items_load(loader, member, &(Option){.type = OPTION_TEXT}, value);
    } else if (option->type == OPTION_TEXT_MAP) {
        value = json_object();
        r = text_map_load(loader, member, value);
    } else if (option->type == OPTION_SECRET_MAP) {
        value = json_object();
        r = secret_map_load(loader, member, value);
    } else if (scalar_parse(loader, member->value, option, &value) < 0) {
        r = loader_blame(loader, member);
    }
    if (r < 0)
        return r;
    if (option->check && option->check(value, loader->err) < 0)
        return loader_blame(loader, member);
    *ret_value = MOVE(value);
    return 0;
}

int base_url_check(const json_t *value, Error *err) {
    const char *url = json_string_value(value), *rest = text_after(url, "https://") ?: text_after(url, "http://");

    if (text_empty(rest) || *rest == '/' || strpbrk(rest, " \t\r\n?#") || memchr(rest, '@', strcspn(rest, "/")))
        return error_set(err, -EINVAL, "must be an http:// or https:// address with no user, query or fragment");
    return 0;
}

int rootfs_check(const json_t *value, Error *err) {
    const char *text = json_string_value(value);
    SCOPED(json_release) json_t *name = NULL;

    if (!strpbrk(text, ":/"))
        return name_parse(text, &name, err);
    if (!isalnum((unsigned char) *text) || strpbrk(text, " \t\r\n") || strlen(text) > REFERENCE_LIMIT)
        return error_set(err, -EINVAL, "'%.64s' is not a name, nor an image such as debian:12", text);
    return 0;
}

int choice_check(const json_t *value, const char *one, const char *other, Error *err) {
    const char *word = json_string_value(value);
    return TEXT_IS_ANY(word, one, other) ? 0
                                         : error_set(err, -EINVAL, "must be %s or %s, not '%.60s'", one, other, word);
}
