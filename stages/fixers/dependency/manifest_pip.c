#include <ctype.h>

#include "base/text.h"
#include "stages/fixers/dependency/manifest.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* Letter case does not count, and any run of '.', '_' and '-' is one '-'. */
static bool name_matches(const char *written, size_t size, const char *normal) {
    for (size_t at = 0; at < size; normal++) {
        size_t marks = strspn(written + at, "._-");
        if (*normal != (marks > 0 ? '-' : tolower((unsigned char) written[at])))
            return false;
        at += marks > 0 ? marks : 1;
    }
    return !*normal;
}

/* Edits "name[extras] range ; marker" between the offsets, if it is the package's. */
static bool entry_change(Buffer *text, size_t start, size_t end, Requirement *requirement) {
    SCOPED(memory_release) char *entry = xstrndup(text->data + start, end - start);
    const char *name = entry + strspn(entry, " \t"), *at = name + strspn(name, NAME_LETTERS);

    if (!name_matches(name, (size_t) (at - name), requirement->name))
        return false;
    if (at[strspn(at, " \t")] == '[' && strchr(at, ']'))
        at = strchr(at, ']') + 1;
    const char *first = at + strspn(at, " \t");
    if (*first && !strchr("<>=!~(;#", *first))
        return false;
    size_t size = strcspn(first, ";#\\");
    while (size > 0 && isspace((unsigned char) first[size - 1]))
        size--;
    SCOPED(memory_release) char *range = xstrndup(first, size);
    SCOPED(memory_release)
    char *wanted = xformat("%s%s", requirement->update && !strstr(range, "==") ? ">=" : "==", requirement->version);
    size_t offset = start + (size_t) ((size > 0 ? first : at) - entry);
    requirement->below_range |= range_starts_above(range, requirement->version);
    manifest_splice(text, offset, offset + size, wanted);
    return true;
}

static char *entry_format(const Requirement *requirement) {
    return xformat("%s%s%s", requirement->name, requirement->update ? ">=" : "==", requirement->version);
}

/* A NUL means UTF-16, which pip reads and this does not. */
static bool requirements_are_editable(const Buffer *text) {
    return strlen(buffer_text(text)) == text->size && !strstr(buffer_text(text), "--hash");
}

bool requirements_change(Buffer *text, Requirement *requirement) {
    bool changed = false;

    if (!requirements_are_editable(text))
        return false;
    for (size_t at = manifest_bom_size(text); at < text->size; at += strcspn(text->data + at, "\n") + 1)
        changed |= entry_change(text, at, at + strcspn(text->data + at, "\r\n"), requirement);
    return changed;
}

bool requirements_add(Buffer *text, const Requirement *requirement) {
    SCOPED(memory_release) char *entry = entry_format(requirement);
    const char *line_end = manifest_line_end(text);
    bool ended = text->size == manifest_bom_size(text) || text_ends_with(buffer_text(text), "\n");

    if (!requirements_are_editable(text))
        return false;
    buffer_printf(text, "%s%s%s", ended ? "" : line_end, entry, ended ? line_end : "");
    return true;
}

/* Walks the strings of a TOML text that stand directly in an array. */
typedef struct Toml {
    size_t at, depth;
    char table[64], key[64];
    size_t start, end; /* Of the current string, with its quotes. */
} Toml;

static size_t toml_string_end(const char *text, size_t at) {
    char quote = text[at];
    size_t width = text[at + 1] == quote && text[at + 2] == quote ? 3 : 1;

    for (size_t i = at + width; text[i]; i++) {
        if (strncmp(text + i, text + at, width) == 0)
            return i + width;
        i += quote == '"' && text[i] == '\\' && text[i + 1];
    }
    return at + strlen(text + at);
}

static size_t toml_name_read(const char *text, char name[static 64]) {
    size_t skipped = strspn(text, "[ \t"), size = strspn(text + skipped, NAME_LETTERS);

    memset(name, 0, 64);
    memcpy(name, text + skipped, size < 64 ? size : 0);
    return skipped + size;
}

static bool toml_next(const char *text, Toml *toml) {
    while (text[toml->at]) {
        char letter = text[toml->at];
        if (letter == '"' || letter == '\'') {
            toml->start = toml->at;
            toml->end = toml->at = toml_string_end(text, toml->at);
            if (toml->depth == 1 && toml->end - toml->start > 2)
                return true;
        } else if (letter == '#') {
            toml->at += strcspn(text + toml->at, "\n");
        } else if (letter == '[' && toml->depth == 0 && !*toml->key) {
            (void) toml_name_read(text + toml->at, toml->table);
            toml->at += strcspn(text + toml->at, "\n");
        } else if (toml->depth == 0 && !*toml->key && isalnum((unsigned char) letter)) {
            toml->at += toml_name_read(text + toml->at, toml->key);
        } else {
            toml->depth += letter == '[' || letter == '{';
            toml->depth -= (letter == ']' || letter == '}') && toml->depth > 0;
            if (letter == '\n' && toml->depth == 0)
                *toml->key = '\0';
            toml->at++;
        }
    }
    return false;
}

static bool toml_is_in_dependencies(const Toml *toml) {
    return text_equal(toml->table, "project") && text_equal(toml->key, "dependencies");
}

bool pyproject_change(Buffer *text, Requirement *requirement) {
    bool changed = false;

    for (Toml toml = {0}; toml_next(buffer_text(text), &toml);) {
        size_t size = text->size;
        if (toml_is_in_dependencies(&toml) || text_equal(toml.table, "project.optional-dependencies") ||
            text_equal(toml.table, "dependency-groups"))
            changed |= entry_change(text, toml.start + 1, toml.end - 1, requirement);
        toml.at = toml.at + text->size - size;
    }
    return changed;
}

bool pyproject_add(Buffer *text, const Requirement *requirement) {
    SCOPED(memory_release) char *entry = entry_format(requirement);
    Toml last = {0};

    for (Toml toml = {0}; toml_next(buffer_text(text), &toml);)
        if (toml_is_in_dependencies(&toml))
            last = toml;
    if (last.end == 0)
        return false;
    const char *string = text->data + last.start, *line = string, *rest = text->data + last.end;
    while (line[-1] == ' ' || line[-1] == '\t')
        line--;
    bool own_line = line[-1] == '\n' && *rest == ',' && strchr("#\r\n", rest[1 + strspn(rest + 1, " \t")]);
    SCOPED(memory_release)
    char *added = own_line ? xformat("%s%.*s%c%s%c,", manifest_line_end(text), (int) (string - line), line, *string,
                                     entry, *string)
                           : xformat(", %c%s%c", *string, entry, *string);
    size_t at = last.end + (own_line ? strcspn(rest, "\r\n") : 0);
    manifest_splice(text, at, at, added);
    return true;
}
