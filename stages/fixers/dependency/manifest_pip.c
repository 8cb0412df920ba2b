#include <ctype.h>

#include "base/text.h"
#include "stages/common/pattern.h"
#include "stages/common/toml.h"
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

/* The caller frees it. */
static char *range_renew(const char *range, const Requirement *requirement) {
    static Pattern ceiling = {.source = "^<=?[^,]*+,\\s*+|,\\s*+<=?[^,]*+"};
    SCOPED(memory_release) char *floor = xstrdup(range);

    if (!range_takes_bound(range, requirement))
        return xformat("%s%s", requirement->update && !strstr(range, "==") ? ">=" : "==", requirement->version);
    pattern_replace(&ceiling, "", &floor);
    return xformat("%s%s<=%s", MATCHES("^\\*$|^<[^,]*+$", floor, NULL) ? "" : floor,
                   MATCHES("^\\*?$|^<[^,]*+$", floor, NULL) ? "" : ",", requirement->version);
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
    SCOPED(memory_release) char *wanted = range_renew(range, requirement);
    size_t offset = start + (size_t) ((size > 0 ? first : at) - entry);
    requirement->below_range |= range_starts_above(range, requirement->version);
    manifest_splice(text, offset, offset + size, wanted);
    return true;
}

static char *entry_format(const Requirement *requirement) {
    SCOPED(memory_release) char *range = range_renew("", requirement);
    return xformat("%s%s", requirement->name, range);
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

static bool is_project_dependency(const TomlPart *part) {
    return part->kind == TOML_ITEM && match_text("^[[ \\t]+project(?![\\w.-])", part->header) &&
           match_text("^dependencies(?![\\w.-])", part->entry);
}

/* Poetry's own tables have a line for each package, as in `till = "^1.0"` or `till = {version = "^1.0"}`. */
static bool poetry_change(Buffer *text, const TomlPart *part, Requirement *requirement) {
    Match match;

    if (part->kind != TOML_LINE || !match_text("^[[ \\t]+tool\\.poetry\\.[\\w.-]*dependencies\\]", part->header) ||
        !MATCHES("^(\"?([\\w.-]++)\"?\\s*+=\\s*+(?:\\{.*\\bversion\\s*+=\\s*+)?[\"'])([^\"']*+)", part->text, &match) ||
        !name_matches(match.group[2], strlen(match.group[2]), requirement->name))
        return false;
    SCOPED(memory_release) char *wanted = range_renew(match.group[3], requirement);
    requirement->below_range |= range_starts_above(match.group[3], requirement->version);
    manifest_splice(text, part->start + strlen(match.group[1]), part->start + strlen(match.group[0]), wanted);
    return true;
}

bool pyproject_change(Buffer *text, Requirement *requirement) {
    SCOPED(toml_release) Toml toml = {0};
    bool changed = false;

    toml_read(text, &toml);
    /* From the end, so that an edit moves none of the places that are still to come. */
    for (size_t i = toml.count; i-- > 0;) {
        const TomlPart *part = &toml.parts[i];
        if (is_project_dependency(part) ||
            (part->kind == TOML_ITEM &&
             match_text("^[[ \\t]+(?:project\\.optional-dependencies|dependency-groups)(?![\\w.-])", part->header)))
            changed |= entry_change(text, part->start + 1, part->end - 1, requirement);
        else
            changed |= poetry_change(text, part, requirement);
    }
    return changed;
}

bool pyproject_add(Buffer *text, const Requirement *requirement) {
    SCOPED(memory_release) char *entry = entry_format(requirement);
    SCOPED(toml_release) Toml toml = {0};
    const TomlPart *last = NULL;

    toml_read(text, &toml);
    FOR_EACH_TOML_PART (part, &toml)
        if (is_project_dependency(part))
            last = part;
    FOR_EACH_TOML_PART (part, &toml) {
        if (last || part->kind != TOML_HEADER || !text_equal(part->text, "[tool.poetry.dependencies]"))
            continue;
        SCOPED(memory_release)
        char *line =
            xformat("%s%s = \"%s\"", manifest_line_end(text), requirement->name, entry + strlen(requirement->name));
        manifest_splice(text, part->end, part->end, line);
        return true;
    }
    if (!last)
        return false;
    const char *string = text->data + last->start, *line = string, *rest = text->data + last->end;
    while (line[-1] == ' ' || line[-1] == '\t')
        line--;
    bool own_line = line[-1] == '\n' && *rest == ',' && strchr("#\r\n", rest[1 + strspn(rest + 1, " \t")]);
    SCOPED(memory_release)
    char *added = own_line ? xformat("%s%.*s%c%s%c,", manifest_line_end(text), (int) (string - line), line, *string,
                                     entry, *string)
                           : xformat(", %c%s%c", *string, entry, *string);
    size_t at = last->end + (own_line ? strcspn(rest, "\r\n") : 0);
    manifest_splice(text, at, at, added);
    return true;
}
