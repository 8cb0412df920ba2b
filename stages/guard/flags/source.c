#include "stages/guard/flags/source.h"

#include <assert.h>
#include <ctype.h>

#include "base/embed.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"

enum { SOURCE_SIZE_LIMIT = 4 * 1024 * 1024 };

void source_release(Source *source) {
    strings_release(&source->statements);
    strings_release(&source->words);
    strings_release(&source->imports);
}

EMBED_TEXT(languages_text, "config/languages.json");

/* It lives as long as the program, as the patterns of pattern.h must. */
static json_t *languages;

static void languages_load(void) {
    languages = json_loads(languages_text, 0, NULL);
    assert(languages);
    FOR_EACH_ITEM (language, languages) {
        json_object_set_new(language, "piece",
                            json_sprintf("%s|%s|[\\w\\x80-\\xff]++|\\s++|\\S", json_get_label(language, "comment"),
                                         json_get_label(language, "string")));
        json_object_set_new(language, "token",
                            json_sprintf("(?:\\\\\\r?\\n|\\xef\\xbb\\xbf|%s)(*SKIP)(*F)|%s|[\\w\\x80-\\xff]++|\\n|\\S",
                                         json_get_label(language, "comment"), json_get_label(language, "string")));
    }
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

static bool lists_equal(const Strings *a, const Strings *b) {
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!text_equal(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

bool change_is_prose(const PatchFile *file) {
    const json_t *language = language_of(file->path, &file->before, &file->after);
    SCOPED(source_release) Source before = {0}, after = {0};

    if (!language)
        return !path_is_test(file->path) &&
               (path_is_prose(file->path) || glob_match_words("doc*/**/*.txt", file->path));
    sources_read(language, &file->before, &file->after, &before, &after);
    return lists_equal(&before.statements, &after.statements) && lists_equal(&before.imports, &after.imports);
}

/* A token, and the space before it. */
typedef struct Piece {
    const char *text, *gap;
    bool broken;  /* Its gap breaks a line where that means nothing. */
    bool spare;   /* A bracket or a comma that is there only because the line is broken. */
    size_t outer; /* Of an opening bracket: the one around it, from 1; or 0. */
    size_t commas;
} Piece;

typedef struct Pieces {
    Strings texts;
    Piece *items;
    size_t count;
} Pieces;

static void pieces_release(Pieces *pieces) {
    strings_release(&pieces->texts);
    free(pieces->items);
}

/* A lone last comma makes a tuple of parentheses, and of a subscript. */
static void closer_weigh(Piece *first, Piece *opener, Piece *closer) {
    const char *lead = opener > first ? opener[-1].text : "";
    bool follows_operand = opener > first && !*opener->gap && (is_word(*lead) || strchr(")]", *lead));
    bool is_import = text_equal(lead, "import");
    bool assigns = text_equal(lead, "=") && *opener[-1].gap;

    if (!closer->broken)
        return;
    if (text_equal(closer[-1].text, ","))
        closer[-1].spare =
            opener->commas > 1 || is_import || *opener->text == '{' || follows_operand == (*opener->text == '(');
    if (*opener->text == '(' && opener[1].broken && strchr(closer[1].gap ?: "\n", '\n') &&
        (is_import || (opener->commas == 0 && (assigns || TEXT_IS_ANY(lead, "assert", "return")))))
        opener->spare = closer->spare = true;
}

/* Outside brackets, only the indentation after the last line end of a gap counts. */
static bool pieces_read(const json_t *language, const Buffer *content, Pieces *out) {
    const char *gap = "";
    size_t open = 0;

    if (!match_all(json_get_label(language, "piece"), content, &out->texts))
        return false;
    out->items = xalloc((out->texts.count + 1) * sizeof *out->items);
    FOR_EACH_STRING (text, &out->texts) {
        if (text[strspn(text, " \t\r\n")] != '\0')
            out->items[out->count++] = (Piece){text, .gap = strrchr(gap, '\n') ?: gap};
        gap = text[strspn(text, " \t\r\n")] ? "" : text;
    }
    for (Piece *piece = out->items; piece < out->items + out->count; piece++) {
        Piece *opener = open > 0 ? &out->items[open - 1] : NULL;
        bool is_mark = !piece->text[1];

        piece->broken = opener && *piece->gap == '\n' && strstr(json_get_label(language, "wraps"), opener->text);
        if (is_mark && strchr("([{", *piece->text)) {
            piece->outer = open;
            open = (size_t) (piece - out->items) + 1;
        } else if (opener && is_mark && strchr(")]}", *piece->text)) {
            closer_weigh(out->items, opener, piece);
            open = opener->outer;
        } else if (opener && is_mark && *piece->text == ',') {
            opener->commas++;
        }
    }
    return open == 0;
}

bool change_only_wraps(const PatchFile *file) {
    const json_t *language = language_of(file->path, &file->before, &file->after);
    SCOPED(pieces_release) Pieces before = {0}, after = {0};

    if (!json_get_text(language, "wraps") || file->before.mode != file->after.mode ||
        !pieces_read(language, &file->before.content, &before) || !pieces_read(language, &file->after.content, &after))
        return false;
    for (const Piece *old = before.items, *new = after.items;; old++, new ++) {
        while (old->spare)
            old++;
        while (new->spare)
            new ++;
        if (!old->text || !text_equal(old->text, new->text))
            return !old->text && !new->text;
        if (!text_equal(old->gap, new->gap) && !(old->broken && (new->broken || *new->gap != '\n')) &&
            !(new->broken && * old->gap != '\n'))
            return false;
    }
}
