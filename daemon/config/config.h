/* Loads YAML into checked JSON, which is what the daemon keeps and what jobs receive. Every failure names the file,
 * the line and, for an unknown key or name, the nearest valid one.
 *
 * The operator's file becomes:
 *   {"listen": "127.0.0.1:7420", "concurrency": 2, "models"?: as in models.h, "projects": {NAME: as in project.h},
 *    "file": its own path, as json_bytes(), "secret_files": [the path of each one that it names anywhere],
 *    "retention": {"logs", "incidents": usec}, and the keys of access.h and workers.h}
 */
#pragma once

#include "config/option.h"

typedef struct ForgeKind ForgeKind;
typedef const ForgeKind *(*ForgeKindAt)(size_t index);

typedef struct ConfigKinds {
    ConfigKindAt stage, fixer, source;
    ForgeKindAt forge;
} ConfigKinds;

/* Every failure is -EINVAL. The caller owns *ret_config. */
int config_load(const char *path, const ConfigKinds *kinds, json_t **ret_config, Error *err);

/* Parses a repository's file, which is untrusted, into a RECIPE. 'origin' names it in messages. */
int config_parse_recipe(const char *origin, const Buffer *text, ConfigKindAt fixers, json_t **ret_recipe, Error *err);

/* Parses a tool's file, as docs/reference/tools.md describes it. The caller owns *ret_tool. */
int config_parse_tool(const char *origin, const Buffer *text, json_t **ret_tool, Error *err);

/* A secret is its file's content without the final line end; an empty one is refused. Clear it after use. */
int secret_read(const char *path, Buffer *out, Error *err);
/* The same for one word of ASCII, without a BOM or blanks around it. 'noun' names it in messages. */
int secret_read_word(const char *path, const char *noun, Buffer *out, Error *err);
/* Clears a secret, and releases it. */
void secret_release(Buffer *secret);
