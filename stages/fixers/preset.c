#include "stages/fixers/preset.h"

#include "stages/common/glob.h"

bool preset_shows(const json_t *preset, const char *output) {
    FOR_EACH_ITEM (sign, json_object_get(preset, "signs"))
        if (strstr(output, json_string_value(sign)))
            return true;
    return false;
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

bool tools_are_installed(const Strings *files) {
    FOR_EACH_STRING (path, files)
        if (glob_match_words("**/node_modules/.bin .venv **/venv/bin", path))
            return false;
    return true;
}
