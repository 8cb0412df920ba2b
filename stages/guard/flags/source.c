#include "stages/guard/flags/source.h"

#include <assert.h>
#include <ctype.h>
#include <pthread.h>

#include "base/embed.h"
#include "git/patch.h"
#include "stages/common/glob.h"
#include "stages/common/pattern.h"

EMBED_TEXT(languages_text, "config/languages.json");

/* It lives as long as the program, as the patterns of pattern.h must. */
static json_t *languages;

static void languages_load(void) {
    languages = json_loads(languages_text, 0, NULL);
    assert(languages);
    FOR_EACH_ITEM (language, languages)
        json_object_set_new(language, "token",
                            json_sprintf("(?:\\\\\\r?\\n|\\xef\\xbb\\xbf|%s)(*SKIP)(*F)|%s|[\\w\\x80-\\xff]++|\\n|\\S",
                                         json_get_label(language, "comment"), json_get_label(language, "string")));
}

static bool key_matches(const json_t *object, const char *key, const char *text) {
    const char *pattern = json_get_text(object, key);
    return pattern && match_text(pattern, text);
}

static bool is_readable(const Entry *entry) {
    return entry->mode != ENTRY_LINK && entry->content.size <= SOURCE_SIZE_LIMIT && !entry_is_binary(entry);
}

const json_t *language_of(const char *path, const Entry *before, const Entry *after) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (!is_readable(before) || !is_readable(after))
        return NULL;
    pthread_once(&once, languages_load);
    FOR_EACH_ITEM (language, languages)
        if (glob_match_words(json_get_label(language, "files"), path) ||
            key_matches(language, "interpreter",
                        buffer_text(&(before->mode == ENTRY_ABSENT ? after : before)->content)))
            return language;
    return NULL;
}

const json_t *language_import_form(const json_t *language, const char *statement) {
    FOR_EACH_ITEM (form, json_object_get(language, "imports"))
        if (key_matches(form, "head", statement))
            return form;
    return NULL;
}

static void imports_add(const json_t *form, const Buffer *statement, Strings *out) {
    SCOPED(strings_release) Strings head = {0}, items = {0};
    SCOPED(buffer_release) Buffer list = {0};

    if (!json_get_text(form, "item") || !match_all(json_get_label(form, "head"), statement, &head) || head.count == 0) {
        strings_add(out, statement->data);
        return;
    }
    match_remove(json_get_label(form, "head"), statement, &list);
    (void) match_all(json_get_label(form, "item"), &list, &items);
    FOR_EACH_STRING (item, &items)
        strings_adopt(out, xformat("%s %s", head.items[0], item + strspn(item, " ")));
}

static bool is_word(char byte) {
    return isalnum((unsigned char) byte) || byte == '_' || (unsigned char) byte >= 0x80;
}

/* Takes the statement that these tokens made, and empties it. */
static void statement_end(const json_t *language, Buffer *statement, char *const *first, char *const *end,
                          Source *out) {
    if (statement->size == 0)
        return;
    const json_t *form = language_import_form(language, statement->data);
    if (form) {
        imports_add(form, statement, &out->imports);
    } else if (!key_matches(language, "idle", statement->data)) {
        strings_add(&out->statements, statement->data);
        for (; first < end; first++)
            if (is_word(**first) && !strchr(*first, '"'))
                strings_add(&out->words, *first);
    }
    buffer_release(statement);
}

/* Returns whether every bracket was closed. Without 'nests', a statement can end inside one. */
static bool source_read(const json_t *language, const Buffer *content, bool nests, Source *out) {
    SCOPED(strings_release) Strings tokens = {0};
    SCOPED(buffer_release) Buffer statement = {0}, open = {0}; /* '(' for any bracket, and '{' for a block. */
    const char *ends = json_get_label(language, "ends");
    size_t first = 0;

    (void) match_all(json_get_label(language, "token"), content, &tokens);
    for (size_t i = 0; i < tokens.count; i++) {
        const char *token = tokens.items[i];
        bool inside = open.size > 0 && open.data[open.size - 1] == '(';
        bool is_last = !inside && *token && !token[1] &&
                       (strchr(ends, *token) || (*token == '\n' && *buffer_text(&statement) == '#'));

        if (*token == '{') {
            is_last = !key_matches(language, "bracket_brace",
                                   buffer_text(&statement) + (statement.size > 100 ? statement.size - 100 : 0));
            buffer_puts(&open, is_last || !nests ? "{" : "(");
        } else if (nests && (*token == '(' || *token == '[')) {
            buffer_puts(&open, "(");
        } else if (*token == '}' || (inside && (*token == ')' || *token == ']'))) {
            is_last = !inside;
            open.size -= open.size > 0;
        }
        if (is_last) {
            statement_end(language, &statement, tokens.items + first, tokens.items + i, out);
            first = i + 1;
        } else if (*token != '\n') {
            if (is_word(*token) && statement.size > 0 && is_word(statement.data[statement.size - 1]))
                buffer_puts(&statement, " ");
            buffer_puts(&statement, token);
        }
    }
    if (tokens.count > 0)
        statement_end(language, &statement, tokens.items + first, tokens.items + tokens.count, out);
    return open.size == 0 || !memchr(open.data, '(', open.size);
}

void sources_read(const json_t *language, const Entry *before, const Entry *after, Source *ret_before,
                  Source *ret_after) {
    if (source_read(language, &before->content, true, ret_before) &&
        source_read(language, &after->content, true, ret_after))
        return;
    /* A bracket that is left open would make one statement of the rest of the file. */
    source_release(ret_before);
    source_release(ret_after);
    (void) source_read(language, &before->content, false, ret_before);
    (void) source_read(language, &after->content, false, ret_after);
}

void source_release(Source *source) {
    strings_release(&source->statements);
    strings_release(&source->words);
    strings_release(&source->imports);
}
