/* What a sandbox takes over from its caller: toolchains outside the system's directories, and a few variables. */
#pragma once

#include "sandbox/client.h"

enum { TOOLCHAIN_LIMIT = 32 };

typedef struct Exposure {
    char *path;     /* Absolute, inside. */
    char *source;   /* On the host; NULL if it is the same there. */
    Strings hidden; /* Names directly below it that hold credentials. */
    uint16_t owner; /* As in SandboxExpose. */
} Exposure;

/* Starts as {.project = ..., .state = ...}. No exposure lies within another. */
typedef struct Toolchains {
    const char *project; /* The project's absolute path, which is copied and so never exposed. */
    const char *state;
    Exposure *items;
    size_t count;
    json_t *env;      /* PATH and the other variables to set, as a policy's "env"; NULL until toolchains_find(). */
    Strings left_out; /* Folders of PATH that are not exposed: a whole home, say, or one past TOOLCHAIN_LIMIT. */
} Toolchains;

/* Adds a file or folder that a person named. -EINVAL, saying why, if it is missing, is or holds a home, the project or
 * the state directory, or is one too many. Call it before toolchains_find(). */
int toolchains_expose(Toolchains *toolchains, const char *path, Error *err);

/* Adds a file or folder of darn's own choosing, to appear at 'path'. Call it after toolchains_find(). */
Exposure *toolchains_lend(Toolchains *toolchains, const char *source, const char *path);

/* Adds the folders of PATH, the installations that they belong to, and those of rustup, cargo, nvm, pyenv, uv and pipx.
 * Fills 'env', also with the caller's variables that variable_passes(). With 'offline' cargo uses the caller's
 * downloads, which it cannot add to. Not for a sandbox with a root file system of its own. */
void toolchains_find(Toolchains *toolchains, bool offline);

/* sandbox_create(), with the exposures in place of the spec's. The policy is the caller's to fill, 'env' included. */
int toolchains_create_sandbox(const Toolchains *toolchains, SandboxClient *client, const SandboxSpec *spec,
                              SandboxName *ret_name, Error *err);

void toolchains_release(Toolchains *toolchains);

/* The allow-list: language, time zone, and the choice of compilers and their flags. */
bool variable_passes(const char *name);
