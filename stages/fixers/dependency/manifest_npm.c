/* jansson says whether the text is valid, but not where things are, so the walk here can take validity for granted. */
#include "base/text.h"
#include "stages/common/requirements.h"
#include "stages/fixers/dependency/manifest.h"

#define SPACE " \t\r\n"

/* Offsets into the text. 'lead' is where the space before the key starts. */
typedef struct Member {
    size_t lead, key, key_end, value, end;
} Member;

static size_t string_end(const char *text, size_t at) {
    for (at++; text[at] != '"'; at++)
        at += text[at] == '\\';
    return at + 1;
}

static size_t value_end(const char *text, size_t at) {
    size_t depth = 0;

    if (!strchr("\"{[", text[at]))
        return at + strcspn(text + at, ",}" SPACE);
    do {
        depth += text[at] == '{' || text[at] == '[';
        depth -= text[at] == '}' || text[at] == ']';
        at = text[at] == '"' ? string_end(text, at) : at + 1;
    } while (depth > 0);
    return at;
}

/* Without a match, gives the object's last member, or zeroes if it has none. */
static bool member_find(const char *text, size_t object, const char *key, Member *ret_member) {
    Member member = {0};
    bool found = false;

    for (size_t at = object; !found && (text[at] == ',' || (at == object && text[at] == '{'));) {
        size_t start = at + 1 + strspn(text + at + 1, SPACE);
        if (text[start] != '"')
            break;
        member = (Member){.lead = at + 1, .key = start, .key_end = string_end(text, start)};
        member.value = member.key_end + strspn(text + member.key_end, ":" SPACE);
        member.end = value_end(text, member.value);
        found = member.key_end - start - 2 == strlen(key) && text_after(text + start + 1, key);
        at = member.end + strspn(text + member.end, SPACE);
    }
    *ret_member = member;
    return found;
}

static char *range_of(const Buffer *text, const Member *member) {
    return text->data[member->value] == '"' ? xstrndup(text->data + member->value + 1, member->end - member->value - 2)
                                            : NULL;
}

static bool range_replace(Buffer *text, const Member *member, Requirement *requirement) {
    SCOPED(memory_release) char *range = range_of(text, member);

    if (!range || strpbrk(range, ":/$"))
        return false;
    int sign = requirement->update ? (int) strspn(range, "^~") : 0;
    SCOPED(memory_release)
    char *value = range_takes_bound(range, requirement) ? xformat("\"%s%s<=%s\"", strspn(range, "*") ? "" : range,
                                                                  strcspn(range, "*") ? " " : "", requirement->version)
                                                        : xformat("\"%.*s%s\"", sign, range, requirement->version);
    requirement->below_range |= range_starts_above(range, requirement->version);
    manifest_splice(text, member->value, member->end, value);
    return true;
}

/* Of several copies, the project's own is taken to be the one with its range's major version. */
static bool range_is_for(const Buffer *text, const Member *member, const Requirement *requirement) {
    SCOPED(memory_release) char *range = range_of(text, member);

    return !requirement->several || !range ||
           strtoul(range + strcspn(range, "0123456789"), NULL, 10) == strtoul(requirement->installed, NULL, 10);
}

/* Laid out like the member before it. */
static void member_append(Buffer *text, const Member *last, const char *key, const char *value) {
    SCOPED(memory_release)
    char *member = xformat(",%.*s\"%s\"%.*s%s", (int) (last->key - last->lead), text->data + last->lead, key,
                           (int) (last->value - last->key_end), text->data + last->key_end, value);
    manifest_splice(text, last->end, last->end, member);
}

/* An object of one member, to be the value of a top-level one that is laid out like 'sibling'. */
static char *object_format(const Buffer *text, const Member *sibling, const char *key, const char *value) {
    SCOPED(memory_release) char *lead = xstrndup(text->data + sibling->lead, sibling->key - sibling->lead);
    const char *newline = strrchr(lead, '\n'), *indent = newline ? newline + 1 : "";
    const char *line_end = newline ? manifest_line_end(text) : "";

    return xformat("{%s%s%s\"%s\"%.*s%s%s%s}", line_end, indent, indent, key, (int) (sibling->value - sibling->key_end),
                   text->data + sibling->key_end, value, line_end, indent);
}

static bool override_set(Buffer *text, size_t top, Requirement *requirement) {
    SCOPED(memory_release)
    char *key =
        requirement->several ? xformat("%s@%s", requirement->name, requirement->installed) : xstrdup(requirement->name);
    SCOPED(memory_release) char *value = xformat("\"%s\"", requirement->version);
    const char *name = requirement->overrides ?: "overrides";
    Member overrides, entry = {0};

    bool present = member_find(text->data, top, name, &overrides);
    if (overrides.key == 0 || (present && text->data[overrides.value] != '{'))
        return false;
    if (present && member_find(text->data, overrides.value, key, &entry))
        return range_replace(text, &entry, requirement);
    SCOPED(memory_release) char *object = object_format(text, &overrides, key, value);
    if (entry.key > 0)
        member_append(text, &entry, key, value);
    else if (present)
        manifest_splice(text, overrides.value, overrides.end, object);
    else
        member_append(text, &overrides, name, object);
    return true;
}

bool package_json_require(Buffer *text, Requirement *requirement) {
    static const char *const groups[] = {"dependencies", "devDependencies", "optionalDependencies"};
    size_t top = manifest_bom_size(text);
    SCOPED(json_release) json_t *valid = package_json_parse(text);
    bool listed = false, changed = false;

    if (!valid)
        return false;
    top += strspn(text->data + top, SPACE);
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        Member group, entry;
        if (member_find(text->data, top, groups[i], &group) && text->data[group.value] == '{' &&
            member_find(text->data, group.value, requirement->name, &entry) &&
            range_is_for(text, &entry, requirement)) {
            listed = true;
            changed |= range_replace(text, &entry, requirement);
        }
    }
    return listed || requirement->only_listed ? changed : override_set(text, top, requirement);
}
