#include "stages/common/requirements.h"

#include "base/fields.h"
#include "base/fs.h"
#include "base/utf8.h"
#include "stages/common/glob.h"
#include "stages/common/pattern.h"
#include "stages/common/presets.h"
#include "stages/common/toml.h"

const json_t *manifest_kind(const char *path) {
    return preset_matching(PRESET_MANIFEST, "files", path_name(path));
}

ManifestSyntax manifest_syntax(const json_t *kind) {
    static const char *const names[] = {"list", "npm", "toml", "setuptools", "make", NULL};
    int found = enum_from_name(names, json_get_text(kind, "syntax"));

    return found < 0 ? SYNTAX_LIST : (ManifestSyntax) found;
}

json_t *package_json_parse(const Buffer *content) {
    size_t mark = utf8_bom_size(buffer_text(content));
    SCOPED(json_release) json_t *package = json_loadb(buffer_text(content) + mark, content->size - mark, 0, NULL);

    return json_is_object(package) ? MOVE(package) : NULL;
}

/* False if it is no JSON object. */
static bool npm_requirements(const Buffer *content, OwnVersion own_version, Buffer *out) {
    SCOPED(json_release) json_t *package = package_json_parse(content);
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe (package, next, key, value)
        if (!glob_match_words("*dependencies *dependenciesMeta overrides resolutions workspaces catalog* pnpm packages "
                              "name version",
                              key))
            json_object_del(package, key);
    if (own_version == OWN_VERSION_IGNORED) {
        json_object_del(package, "version");
        json_object_del(json_object_get(json_object_get(package, "packages"), ""), "version");
    }
    SCOPED(memory_release) char *text = json_dumps(package, JSON_SORT_KEYS);
    buffer_puts(out, text ?: "");
    return package;
}

static void toml_requirements(const Buffer *content, OwnVersion own_version, Buffer *out) {
    SCOPED(toml_release) Toml toml = {0};

    toml_read(content, &toml);
    FOR_EACH_TOML_PART (part, &toml) {
        if (part->kind == TOML_ITEM ||
            match_text("^\\[+(?:tool\\.(?!poetry|uv|pdm|hatch|setuptools)|project\\.urls|lints|profile|bin\\]|test\\]|"
                       "bench\\]|example\\])",
                       part->header))
            continue;
        if (!match_text("^\\[(?:project|package|tool\\.poetry)\\]", part->header) ||
            !match_text(own_version == OWN_VERSION_IGNORED ? "^(?:description|version)\\b" : "^description\\b",
                        part->text))
            buffer_printf(out, "%s\n", part->text);
    }
}

static void requirements_read(ManifestSyntax syntax, const Buffer *content, OwnVersion own_version, Buffer *out) {
    if (syntax == SYNTAX_TOML)
        toml_requirements(content, own_version, out);
    else if (syntax != SYNTAX_NPM || !npm_requirements(content, own_version, out))
        match_remove("\\r$", content, out);
}

bool requirements_differ(const PatchFile *file, OwnVersion own_version) {
    SCOPED(buffer_release) Buffer before = {0}, after = {0};
    ManifestSyntax syntax = manifest_syntax(manifest_kind(file->path));

    requirements_read(syntax, &file->before.content, own_version, &before);
    requirements_read(syntax, &file->after.content, own_version, &after);
    return !buffer_equal(&before, &after);
}
