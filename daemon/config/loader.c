#include "config/loader.h"

#include "base/text.h"

int loader_expect_known(const Loader *loader, size_t line, const Vocabulary *vocabulary, const char *word,
                        const Strings *known) {
    const char *noun = vocabulary->noun;

    if (strings_contain(known, word))
        return 0;
    if (vocabulary->unsupported && text_is_listed(word, vocabulary->unsupported))
        return loader_fail(loader, line, "the %s '%s' is not supported by darn " DARN_VERSION, noun, word);
    if (known->count == 0)
        return loader_fail(loader, line, "unknown %s '%.64s'; there is none to choose from here", noun, word);

    SCOPED(memory_release) char *all = strings_join(known, ", ");
    return loader_fail(loader, line, "unknown %s '%.64s'; the nearest is '%s' (valid here: %.400s)", noun, word,
                       text_nearest(word, known), all);
}

int loader_expect_all_known(const Loader *loader, const Node *map, const json_t *loaded, const char *key,
                            const char *noun, const Strings *known) {
    FOR_EACH_ITEM (word, json_object_get(loaded, key))
        if (loader_expect_known(loader, node_find(map, key)->line, &(Vocabulary){.noun = noun}, json_string_value(word),
                                known) < 0)
            return -EINVAL;
    return 0;
}

int loader_expect_projects(const Loader *loader, const Node *map, const json_t *loaded, const json_t *config) {
    SCOPED(strings_release) Strings known = {0};

    FOR_EACH_PAIR (name, project, json_object_get(config, "projects"))
        strings_add(&known, name);
    return loader_expect_all_known(loader, map, loaded, "projects", "project", &known);
}

int loader_find_kind(const Loader *loader, size_t line, const Vocabulary *vocabulary, const char *name,
                     ConfigKindAt kind_at, const ConfigKind **ret_kind) {
    SCOPED(strings_release) Strings known = {0};
    const ConfigKind *kind = NULL;

    for (size_t i = 0; (kind = kind_at(i)); i++) {
        if (text_equal(kind->name, name)) {
            *ret_kind = kind;
            return 0;
        }
        strings_add(&known, kind->name);
    }
    (void) loader_expect_known(loader, line, vocabulary, name, &known);
    return -EINVAL;
}

int loader_expect_map(const Loader *loader, const Member *member, const char *what) {
    if (member->value->kind == NODE_MAP || member->value->kind == NODE_NULL)
        return 0;
    return loader_fail(loader, member->line, "%s must be a mapping of 'key: value', not %s", what,
                       member->value->kind == NODE_LIST ? "a list" : "text");
}

int loader_expect_list(const Loader *loader, const Member *member, size_t least, size_t most) {
    if (member->value->kind != NODE_LIST)
        return loader_fail(loader, member->line, "%s: must be a list: [a, b], or lines that start with '- '",
                           member->key);
    if (member->value->count < least || member->value->count > most)
        return loader_fail(loader, member->line, "%s: takes %zu to %zu items, not %zu", member->key, least, most,
                           member->value->count);
    return 0;
}

int loader_expect_name(const Loader *loader, const Member *member, const char *noun) {
    if (text_is_name(member->key))
        return 0;
    return loader_fail(
        loader, member->line,
        "'%.64s' cannot name a %s: use up to 64 letters, digits, '.', '_' or '-', starting with a letter "
        "or digit",
        member->key, noun);
}

static int keys_check(const Loader *loader, const Node *map, const Section *section) {
    const Vocabulary keys = {"key", section->unsupported};
    SCOPED(strings_release) Strings known = {0};

    for (size_t i = 0; i < COUNT_OF(section->options); i++)
        for (const Option *option = section->options[i]; option && option->key; option++)
            strings_add(&known, option->key);
    FOR_EACH_MEMBER (member, map) {
        if (section->extensions && text_after(member->key, "x-"))
            continue;
        int r = loader_expect_known(loader, member->line, &keys, member->key, &known);
        if (r < 0)
            return r;
    }
    return 0;
}

static int option_load(const Loader *loader, const Member *parent, const char *what, const Option *option,
                       json_t *out) {
    const Member *member = node_find(parent->value, option->key);
    const Node fallback = {.kind = NODE_SCALAR, .text = (char *) option->fallback};
    const Member implied = {option->key, parent->line, &fallback};
    json_t *value = NULL;

    if (!member && option->required)
        return loader_fail(loader, parent->line, "%s needs the key '%s'", what, option->key);
    if (option->type == OPTION_SECTION || (!member && !option->fallback))
        return 0;
    int r = loader_value(loader, member ? member : &implied, option, &value);
    if (r >= 0)
        json_object_set_new(out, option->key, value);
    return r;
}

int loader_section(const Loader *loader, const Member *member, const Section *section, json_t *out) {
    int r = loader_expect_map(loader, member, section->what);
    if (r >= 0)
        r = keys_check(loader, member->value, section);
    for (size_t i = 0; i < COUNT_OF(section->options); i++)
        for (const Option *option = section->options[i]; r >= 0 && option && option->key; option++)
            r = option_load(loader, member, section->what, option, out);
    return r;
}

int loader_part(const Loader *loader, const Node *map, const char *key, const Option *options, json_t *out) {
    SCOPED(memory_release) char *what = xformat("'%s'", key);
    const Member member = node_find_or_empty(map, key);
    json_t *part = json_object();

    json_object_set_new(out, key, part);
    return loader_section(loader, &member, &(Section){.what = what, .options = {options}}, part);
}

int loader_named_items(const Loader *loader, const Node *map, const NamedItems *items, json_t *holder) {
    const Member *member = node_find(map, items->key);
    SCOPED(memory_release) char *what = xformat("'%s'", items->key);

    int r = member ? loader_expect_map(loader, member, what) : 0;
    if (r < 0 || !member)
        return r;
    if (items->most > 0 && member->value->count > items->most)
        return loader_fail(loader, member->line, "%s: there may be at most %zu", items->key, items->most);
    json_object_set_new(holder, items->key, json_object());
    FOR_EACH_MEMBER (pair, member->value) {
        SCOPED(json_release) json_t *item = json_pack("{s:s}", "name", pair->key);
        if ((r = loader_expect_name(loader, pair, items->noun)) < 0 ||
            (r = items->load(loader, pair, holder, item)) < 0)
            return r;
        json_object_set(json_object_get(holder, items->key), pair->key, item);
    }
    return 0;
}
