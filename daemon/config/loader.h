/* Turns the nodes of a document into checked JSON, by tables of options. Private to the configuration loader.
 * Every failure is -EINVAL, with the file and line in the loader's Error. */
#pragma once

#include "config/config.h"
#include "config/document.h"

typedef struct Loader {
    const char *origin;
    const char *folder; /* Where relative paths start. NULL for a repository's file, which may name no host path. */
    ConfigKinds kinds;
    json_t *secret_files; /* Gains the path of each one that is loaded. */
    Error *err;
} Loader;

#define loader_fail(loader, line, format, ...)                                                                         \
    error_set((loader)->err, -EINVAL, "%s:%zu: " format, (loader)->origin, (size_t) (line), ##__VA_ARGS__)

/* Puts the member's place and key in front of the cause that the Error holds. */
#define loader_blame(loader, member)                                                                                   \
    error_add((loader)->err, -EINVAL, "%s:%zu: %.64s", (loader)->origin, (member)->line, (member)->key)

/* A set of words, and what messages call one of them. */
typedef struct Vocabulary {
    const char *noun;
    const char *const *unsupported; /* Words that people have reason to try, ending with NULL. May be NULL. */
} Vocabulary;

/* Refuses a word that is not among 'known', naming the nearest. */
int loader_expect_known(const Loader *loader, size_t line, const Vocabulary *vocabulary, const char *word,
                        const Strings *known);
int loader_find_kind(const Loader *loader, size_t line, const Vocabulary *vocabulary, const char *name,
                     ConfigKindAt kind_at, const ConfigKind **ret_kind);

/* A key with nothing after it is an empty mapping. 'what' names the member in messages. */
int loader_expect_map(const Loader *loader, const Member *member, const char *what);
int loader_expect_list(const Loader *loader, const Member *member, size_t least, size_t most);
/* Refuses a key that cannot serve as the name of a 'noun'. */
int loader_expect_name(const Loader *loader, const Member *member, const char *noun);

/* The text of a scalar that is not blank. It lives as long as the document. */
int loader_text(const Loader *loader, const Member *member, const char **ret_text);
/* Loads one value. The caller owns *ret_value. */
int loader_value(const Loader *loader, const Member *member, const Option *option, json_t **ret_value);

/* Sets the member's key in the object to a list of at most 'most' values. One value alone is a list of one. */
int loader_list(const Loader *loader, const Member *member, const Option *option, size_t most, json_t *out);

/* The keys of one mapping. */
typedef struct Section {
    const char *what;         /* As in "a stage". */
    const Option *options[2]; /* Either may be NULL. */
    const char *const *unsupported;
    bool extensions; /* Keys that start with "x-" are left alone, as homes for anchors. */
} Section;

/* Refuses unknown keys, and sets every option but those of OPTION_SECTION in 'out'. */
int loader_section(const Loader *loader, const Member *member, const Section *section, json_t *out);

/* Sets 'key' in 'out' to the mapping under that key, which counts as empty if it is absent. */
int loader_part(const Loader *loader, const Node *map, const char *key, const Option *options, json_t *out);

/* A mapping whose keys are names that the operator chooses. */
typedef struct NamedItems {
    const char *key, *noun;
    size_t most; /* 0 for no limit. */
    /* 'item' has its "name". 'holder' is the object that has 'key', with the items so far. */
    int (*load)(const Loader *loader, const Member *member, const json_t *holder, json_t *item);
} NamedItems;

/* Sets the key in 'holder' to {NAME: item}, unless 'map' lacks it. */
int loader_named_items(const Loader *loader, const Node *map, const NamedItems *items, json_t *holder);

/* Refuses an item of the loaded list under 'key' that is not among 'known'. */
int loader_expect_all_known(const Loader *loader, const Node *map, const json_t *loaded, const char *key,
                            const char *noun, const Strings *known);
/* The same for "projects", and the configuration's projects. */
int loader_expect_projects(const Loader *loader, const Node *map, const json_t *loaded, const json_t *config);

/* The keys of a RECIPE. Once loader_section() has read them into 'out', recipe_load() completes it. */
extern const Option recipe_options[];
int recipe_load(const Loader *loader, const Node *map, json_t *out);
int service_load(const Loader *loader, const Member *item, json_t *service);

/* Sets a PROJECT's "network", "routes", "registries", "expose", "limits" and "runtime". */
int sandbox_keys_load(const Loader *loader, const Node *map, json_t *project);
/* Refuses those, "env", "rootfs", "images" and "offline" in a repository's file. */
int sandbox_keys_refuse(const Loader *loader, const Node *map);

/* An Option's check of an http:// or https:// address to which paths will be added. */
int base_url_check(const json_t *value, Error *err);
/* An Option's check of a root file system's name, or of an image's reference, which has a ':' or a '/'. */
int rootfs_check(const json_t *value, Error *err);
/* For the check of an Option that takes one of two words. */
int choice_check(const json_t *value, const char *one, const char *other, Error *err);

/* Sets the file's "models", if it has any. */
int models_load(const Loader *loader, const Node *map, json_t *config);
/* Refuses a PROJECT with a fixer that takes a "model" and would find none among the file's, if that has any. */
int models_check_fixers(const Loader *loader, const Node *map, const json_t *project);

/* Sets a PROJECT's "stages" and "pipelines". Its fixers are loaded already. */
int pipelines_load(const Loader *loader, const Node *map, json_t *project);

/* The keys of a project, besides those of a RECIPE. */
extern const Option project_options[];
int project_load(const Loader *loader, const Member *member, json_t *project);
