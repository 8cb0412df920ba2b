/* Where a lockfile's packages come from. The file is cut into entries by its layout in config/lockfile-layouts.json,
 * whose values are regular expressions unless said otherwise:
 *   "json"      true if each object and array is an entry: a line with its path, then "key: value" for each scalar
 *   "starts"    otherwise, the first line of an entry
 *   "package"   in an entry, the name of its package
 *   "sources"   in an entry, everything that says where the package comes from
 *   "registry"  the sources that are plain releases. The first group is the registry, which must be in "public" or
 *               in the old file. The second is the package that is fetched, which must be the entry's. Either may
 *               be empty.
 *   "home"      in a source, what must stay the same for a package that the old file has
 *   "own"       the sources that stand for the project itself, which a new file may have
 * Any other source is foreign, so what no pattern understands is flagged. */
#include <ctype.h>

#include "base/fs.h"
#include "base/text.h"
#include "base/utf8.h"
#include "stages/common/lockfiles.h"
#include "stages/common/pattern.h"

/* Every key starts with the package's name and a tab. */
typedef struct Sources {
    const json_t *layout;
    bool is_new;
    Strings foreign;
    Strings homes;
    json_t *registries; /* By address, the key of the first source that uses it. */
    json_t *names;
    bool unreadable;
} Sources;

static void sources_release(Sources *sources) {
    strings_release(&sources->foreign);
    strings_release(&sources->homes);
    json_release(&sources->registries);
    json_release(&sources->names);
}

/* Indexes spell a name in several ways, and some packages install a second copy of another as "NAME-cjs". */
static bool names_agree(const char *entry, const char *fetched) {
    for (; *fetched; entry++, fetched++) {
        if (*entry == '/' && strncasecmp(fetched, "%2f", 3) == 0)
            fetched += 2;
        else if (tolower((unsigned char) *entry) != tolower((unsigned char) *fetched) &&
                 !(*entry && strchr("-_.", *entry) && strchr("-_.", *fetched)))
            return false;
    }
    return !*entry || text_equal(entry, "-cjs");
}

static void source_add(Sources *sources, const char *name, const char *source) {
    const char *own = json_get_text(sources->layout, "own"), *home = json_get_text(sources->layout, "home");
    SCOPED(memory_release) char *key = xformat("%s\t%s", name, source);
    SCOPED(strings_release) Strings homes = {0};
    bool climbs = strstr(source, "/../") || strcasestr(source, "%2e") || strpbrk(source, "\\?");
    Match match;

    if (sources->is_new && own && match_text(own, source))
        return;
    if (home)
        match_all_in(home, source, &homes);
    if (homes.count > 0)
        strings_adopt(&sources->homes, xformat("%s\t%s", name, homes.items[0]));
    FOR_EACH_ITEM (pattern, climbs ? NULL : json_object_get(sources->layout, "registry")) {
        if (!pattern_match(pattern_of(json_string_value(pattern)), source, &match) ||
            (*match.group[2] && !names_agree(name, match.group[2])))
            continue;
        if (*match.group[1] && !json_object_get(sources->registries, match.group[1]))
            json_object_set_new_nocheck(sources->registries, match.group[1], json_text(key));
        return;
    }
    strings_adopt(&sources->foreign, MOVE(key));
}

/* Empties the entry. */
static void entry_scan(Sources *sources, Buffer *entry) {
    const char *naming = json_get_text(sources->layout, "package");
    SCOPED(strings_release) Strings names = {0}, found = {0};

    FOR_EACH_ITEM (pattern, json_object_get(sources->layout, "sources"))
        sources->unreadable |= !match_all(json_string_value(pattern), entry, &found);
    if (naming && found.count > 0)
        (void) match_all(naming, entry, &names);
    const char *name = names.count > 0 ? names.items[0] : "";
    json_object_set_new_nocheck(sources->names, name, json_true());
    FOR_EACH_STRING (source, &found)
        source_add(sources, name, source);
    buffer_release(entry);
}

static void line_add(Buffer *entry, char *line) {
    for (char *at = line; (at = strpbrk(at, "\r\n"));)
        *at = ' ';
    buffer_printf(entry, "%s\n", line);
    free(line);
}

/* In a path, an object in an array goes by its "name". */
static void json_scan(Sources *sources, const char *path, json_t *value) {
    SCOPED(json_release) json_t *members = json_is_object(value) ? json_incref(value) : json_object();
    Buffer entry = {0};

    FOR_EACH_ITEM (item, value) {
        SCOPED(memory_release) char *index = xformat("%zu", item_index);
        json_object_set(members, index, item);
    }
    line_add(&entry, xstrdup(path));
    FOR_EACH_PAIR (key, member, members) {
        if (json_is_object(member) || json_is_array(member)) {
            const char *step = json_is_array(value) ? json_get_text(member, "name") ?: key : key;
            SCOPED(memory_release) char *below = xformat("%s%s%s", path, *path ? " " : "", step);
            json_scan(sources, below, member);
        } else if (!json_is_null(member) && !json_is_false(member)) {
            line_add(&entry, xformat("%s: %s", key, json_string_value(member) ?: "true"));
        }
    }
    entry_scan(sources, &entry);
}

static void sources_read(Sources *sources, const Buffer *content) {
    const char *text = buffer_text(content) + utf8_bom_size(buffer_text(content));
    const char *starts = json_get_text(sources->layout, "starts");
    SCOPED(buffer_release) Buffer entry = {0};

    sources->registries = json_object();
    sources->names = json_object();
    sources->unreadable = strlen(buffer_text(content)) != content->size;
    if (json_get_bool(sources->layout, "json") && *text) {
        SCOPED(json_release) json_t *value = json_loads(text, 0, NULL);
        /* bun writes a comma after the last item too. */
        if (!value) {
            match_remove(",(?=\\s*[]}])", &(Buffer){.data = (char *) text, .size = strlen(text)}, &entry);
            value = json_loads(buffer_text(&entry), 0, NULL);
        }
        sources->unreadable |= !value;
        json_scan(sources, "", value);
        return;
    }
    while (*text) {
        SCOPED(memory_release) char *line = xstrndup(text, strcspn(text, "\r\n"));
        if (starts && match_text(starts, line))
            entry_scan(sources, &entry);
        buffer_printf(&entry, "%s\n", line);
        text += strlen(line);
        text += text_after(text, "\r\n") ? 2 : *text != '\0';
    }
    entry_scan(sources, &entry);
}

/* The key of a source that only 'after' has, or NULL. */
static const char *source_gained(const Sources *before, const Sources *after) {
    const char *gained = strings_surplus(&after->foreign, &before->foreign);

    FOR_EACH_PAIR (address, key, after->registries)
        if (!gained && !json_object_get(before->registries, address) &&
            !json_has_string(json_object_get(after->layout, "public"), address))
            gained = json_string_value(key);
    FOR_EACH_STRING (home, &after->homes) {
        SCOPED(memory_release) char *name = xstrndup(home, strcspn(home, "\t"));
        if (!gained && json_object_get(before->names, name) && !strings_search(&before->homes, home))
            gained = home;
    }
    return gained;
}

char *lockfile_objection(const PatchFile *file) {
    const json_t *kind = lockfile_kind(file->path);
    const json_t *layout = preset_named(PRESET_LAYOUT, json_get_label(kind, "layout"));
    SCOPED(sources_release)
    Sources before = {.layout = layout}, after = {.layout = layout, .is_new = file->before.mode == ENTRY_ABSENT};

    if (!kind || entry_equal(&file->before, &file->after))
        return NULL;
    if (!S_ISREG(file->after.mode) && !json_get_bool(kind, "always"))
        return xformat("%s the lockfile '%.200s'", file->after.mode == ENTRY_LINK ? "makes a link of" : "removes",
                       file->path);
    if (layout) {
        sources_read(&before, &file->before.content);
        sources_read(&after, &file->after.content);
    }
    /* What never was JSON, and still has no object in it, names no source to any tool. */
    bool is_inert = before.unreadable && !memchr(buffer_text(&file->after.content), '{', file->after.content.size);
    if (!layout || (after.unreadable && !(is_inert && json_get_bool(layout, "json"))))
        return xformat("changes '%.200s', in which darn cannot read where packages come from", file->path);
    strings_sort(&before.homes);
    const char *gained = source_gained(&before, &after);
    if (!gained)
        return NULL;
    int name_size = (int) strcspn(gained, "\t");
    return xformat("takes %s%.*s%s from another source in '%.200s': `%.160s`", name_size ? "'" : "a package",
                   name_size < 80 ? name_size : 80, gained, name_size ? "'" : "", file->path, gained + name_size + 1);
}
