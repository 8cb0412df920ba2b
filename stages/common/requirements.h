/* What a change to a manifest or a lockfile bears on. Each preset in config/manifests.json has some of these keys:
 *   "files"    its names, as patterns between spaces
 *   "syntax"   a ManifestSyntax
 *   "needed"   a regular expression for what must not get lost
 *   "foreign"  one for what must not be added: a package that is not the registry's of that name
 * In both, <checker> stands for the name of a test runner or a linter. */
#pragma once

#include "git/patch.h"

/* How to tell its dependencies from the rest. A list, which is the default, holds nothing else. */
typedef enum ManifestSyntax { SYNTAX_LIST, SYNTAX_NPM, SYNTAX_TOML, SYNTAX_SETUPTOOLS, SYNTAX_MAKE } ManifestSyntax;

/* The file's preset, or NULL. */
const json_t *manifest_kind(const char *path);
ManifestSyntax manifest_syntax(const json_t *kind);

/* NULL unless the text, after any byte order mark, is a JSON object. The caller owns it. */
json_t *package_json_parse(const Buffer *content);

typedef enum OwnVersion { OWN_VERSION_IGNORED, OWN_VERSION_COUNTS } OwnVersion;

/* Whether it changes which packages are installed. False only if all that differs is known to be something else, such
 * as line ends, scripts and the settings of tools. Lockfiles repeat the project's own version, which installs nothing.
 */
bool requirements_differ(const PatchFile *file, OwnVersion own_version);
