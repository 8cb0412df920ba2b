/* Edits to the text of manifests and lockfiles. Every byte that an edit does not need stays as it is. */
#pragma once

#include "base/buffer.h"

typedef struct Requirement {
    const char *name, *version;
    const char *installed; /* The version to get away from. */
    bool update;           /* Later versions are welcome too, where the manifest allowed a range. */
    bool several;          /* Other versions of the package are installed beside that one, and must stay. */
    bool bounds;      /* The manifest's range stays, with 'version' as its upper bound, where it has room for one. */
    bool only_listed; /* It is for a member of a workspace, which gets no new entry. */
    const char *overrides; /* The key of package.json for other people's dependencies; NULL is "overrides". */
    bool below_range;      /* Set by an edit that replaced a range which asked for more than 'version'. */
} Requirement;

/* Each returns whether the text now has the requirement. */

/* In the dependencies if it is there, else in "overrides". Not for a package that comes from a path or an address. */
bool package_json_require(Buffer *text, Requirement *requirement);

/* Wherever the package is listed. A requirements file with hashes is left alone. */
bool requirements_change(Buffer *text, Requirement *requirement);
bool pyproject_change(Buffer *text, Requirement *requirement);
/* As one more entry. */
bool requirements_add(Buffer *text, const Requirement *requirement);
bool pyproject_add(Buffer *text, const Requirement *requirement);

/* Gives what a tool wrote the byte order mark and line ends of 'before', and takes out the addresses of npm registries
 * that 'before' does not name. False if it still gains an address on this host. */
bool manifest_tidy(const Buffer *before, Buffer *after);

/* For the editors. */
void manifest_splice(Buffer *text, size_t start, size_t end, const char *replacement);
size_t manifest_bom_size(const Buffer *text);
const char *manifest_line_end(const Buffer *text);
/* Whether the requirement can be the upper bound of this range of npm or pip. */
bool range_takes_bound(const char *range, const Requirement *requirement);
/* Whether a range of npm or pip starts above the version. */
bool range_starts_above(const char *range, const char *version);
