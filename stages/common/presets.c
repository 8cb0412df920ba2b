#include "stages/common/presets.h"

#include <assert.h>
#include <pthread.h>

#include "base/embed.h"
#include "base/text.h"
#include "stages/common/glob.h"

EMBED_TEXT(runner_presets, "config/runners.json");
EMBED_TEXT(ecosystem_presets, "config/ecosystems.json");
EMBED_TEXT(lockfile_presets, "config/lockfiles.json");
EMBED_TEXT(layout_presets, "config/lockfile-layouts.json");
EMBED_TEXT(manifest_presets, "config/manifests.json");
EMBED_TEXT(cache_presets, "config/caches.json");
EMBED_TEXT(coder_presets, "config/fixers/coders.json");

const json_t *presets_of(PresetKind kind) {
    static const char *const texts[] = {
        [PRESET_RUNNER] = runner_presets, [PRESET_ECOSYSTEM] = ecosystem_presets, [PRESET_LOCKFILE] = lockfile_presets,
        [PRESET_LAYOUT] = layout_presets, [PRESET_MANIFEST] = manifest_presets,   [PRESET_CACHE] = cache_presets,
        [PRESET_CODER] = coder_presets,
    };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static json_t *parsed[COUNT_OF(texts)];

    HOLD(&lock);
    parsed[kind] = parsed[kind] ?: json_loads(texts[kind], JSON_REJECT_DUPLICATES, NULL);
    assert(json_is_array(parsed[kind]));
    return parsed[kind];
}

const json_t *preset_named(PresetKind kind, const char *name) {
    FOR_EACH_PRESET (preset, kind)
        if (text_equal(json_get_label(preset, "name"), name))
            return preset;
    return NULL;
}

const json_t *preset_matching(PresetKind kind, const char *key, const char *path) {
    FOR_EACH_PRESET (preset, kind)
        if (json_get_text(preset, key) && glob_match_words(json_get_label(preset, key), path))
            return preset;
    return NULL;
}

char *presets_alternatives(PresetKind kind, const char *key) {
    Buffer all = {0};

    FOR_EACH_PRESET (preset, kind)
        if (json_get_text(preset, key))
            buffer_printf(&all, "%s%s", all.size > 0 ? "|" : "", json_get_label(preset, key));
    return buffer_take(&all);
}

char *preset_script(const json_t *preset, const char *key) {
    SCOPED(strings_release) Strings lines = {0};

    json_to_strings(json_object_get(preset, key), &lines);
    return strings_join(&lines, "\n");
}

void preset_options_take(const json_t *preset, char *const *words, Strings *out) {
    for (; *words; words++) {
        SCOPED(memory_release) char *name = xstrndup(*words, strcspn(*words, "="));
        bool takes_next = json_has_string(json_object_get(preset, "options"), *words);
        /* Variables are not expanded here. */
        if (strchr(*words, '$') || (takes_next && (!words[1] || strchr(words[1], '$'))))
            continue;
        if (json_has_string(json_object_get(preset, "options"), name) ||
            json_has_string(json_object_get(preset, "switches"), name))
            strings_add(out, *words);
        if (takes_next)
            strings_add(out, *++words);
    }
}
