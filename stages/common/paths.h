/* What a file is for, as far as its path tells. Paths are relative to the repository's top. */
#pragma once

#include "base/buffer.h"

/* ".git" under any of its spellings, and the files that make git fetch or run something. */
bool path_is_gits_own(const char *path);
/* What the file is, as in "a CI definition", if a tool acts on it outside any check; else NULL. */
const char *path_protection(const char *path);

bool path_is_test(const char *path);
/* Build files, and the settings of test runners, linters and formatters. */
bool path_steers_checks(const char *path);
bool path_is_prose(const char *path);
bool path_is_lockfile(const char *path);
/* Read by a package manager when it installs dependencies. */
bool path_is_manifest(const char *path);

/* Installed dependencies, and caches that tools rebuild. */
bool path_is_installed(const char *path);
bool path_is_cache(const char *path);
/* Other people's code, kept in the project. */
bool path_is_vendored(const char *path);
/* False if the commit's own 'files' may supply a formatter or linter, which could then write or offer anything. */
bool tools_are_installed(const Strings *files);
bool path_is_secret(const char *path);

/* What follows the folder 'prefix', which may be "" or end in a slash; NULL if the path is not in it. */
const char *path_below(const char *path, const char *prefix);
/* The reverse. The caller frees it. */
char *path_within(const char *prefix, const char *path);
