/* What a project's files, its failure and its registries say about its packages. */
#pragma once

#include "stages/prepare/fork.h"

/* Appends the committed files that tell pip what to install, relative to the project's folder. The one that best takes
 * a new entry comes first. */
void pip_files_find(const Fork *fork, Strings *out);

/* Appends the options that `setup`, or else a check, gives the ecosystem's tool about where packages come from. */
void registry_options_find(const Fork *fork, const char *ecosystem, Strings *out);

/* Appends the text of every committed manifest. False if there is none. */
bool manifests_read(const Fork *fork, Buffer *out);

/* Appends the names that the ecosystem's lockfiles may have. */
void ecosystem_lockfiles(const char *ecosystem, Strings *out);

/* Whether a committed lockfile holds this version, which someone then chose. */
bool package_is_locked(const Fork *fork, const char *ecosystem, const char *name, const char *version);

/* 2 if the text has the package's name as part of a path, 1 as a word, else 0. */
int package_mention(const Buffer *text, const char *name);

/* Appends the package's final releases, oldest first; none if the registry does not answer. */
int registry_releases(Fork *fork, const char *ecosystem, const char *name, Strings *out, Error *err);

/* Asks the registry about a release of the package {"ecosystem", "name"}. If it is deprecated, yanked or retracted, or
 * there is no answer, gives a clause to follow its version: "of which its registry says: ...". The caller frees it. */
int registry_warning(Fork *fork, const json_t *package, const char *version, char **ret_warning, bool *ret_answered,
                     Error *err);
