/* What darn knows of other people's tools. Each kind is a file in config/ with a list of objects, one for each tool,
 * and is parsed on first use. Presets live as long as the process, never change, and are safe from threads. */
#pragma once

#include "base/json.h"

/* With the file that describes their keys. */
typedef enum PresetKind {
    PRESET_RUNNER,    /* stages/common/runners.h */
    PRESET_ECOSYSTEM, /* stages/prepare/versions.h */
    PRESET_LOCKFILE,  /* stages/common/lockfiles.h */
    PRESET_LAYOUT,    /* stages/common/lockfile_sources.c */
    PRESET_MANIFEST,  /* stages/common/requirements.h */
    PRESET_CACHE,     /* stages/prepare/caches.h */
    PRESET_CODER,
} PresetKind;

const json_t *presets_of(PresetKind kind);

#define FOR_EACH_PRESET(name, kind) FOR_EACH_ITEM (name, presets_of(kind))

/* The one with this "name", or NULL. */
const json_t *preset_named(PresetKind kind, const char *name);
/* The first whose 'key' holds patterns, between spaces, that match the path; or NULL. */
const json_t *preset_matching(PresetKind kind, const char *key, const char *path);
/* The text under 'key' of each that has one, with '|' between them. The caller frees it. */
char *presets_alternatives(PresetKind kind, const char *key);

/* The list of lines under 'key', as one script. The caller frees it. */
char *preset_script(const json_t *preset, const char *key);
/* Appends those of a command's words that are among its "switches", or its "options" with their values. */
void preset_options_take(const json_t *preset, char *const *words, Strings *out);
