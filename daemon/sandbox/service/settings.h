/* What root allows: the service's configuration file, and the policies that follow from it. */
#pragma once

#include "base/json.h"

#define SETTINGS_FILE "/etc/darn/sandboxd.json"

typedef struct Settings {
    json_t *defaults, *ceilings; /* Policies, or NULL. */
    json_t *rootfs;              /* Names and their absolute paths, or NULL. */
    bool no_system_packages;     /* System directories get no idmapped view. */
    char *criu;                  /* The program, or NULL to look for it on PATH. */
    size_t sandboxes_per_user;
    uint64_t floor_bytes; /* 0 leaves it to the pool. */
} Settings;

/* With a NULL path it reads $DARN_SANDBOXD_CONFIG, or else SETTINGS_FILE, which may be absent. Only root or our own
 * user may be able to write the file. Release the settings after a failure too. */
int settings_load(const char *path, Settings *ret_settings, Error *err);
void settings_release(Settings *settings);

/* The host path of the policy's root file system, or NULL if it has none. -ENOENT if the name is not configured. */
int settings_rootfs(const Settings *settings, const json_t *policy, const char **ret_path, Error *err);

/* The policy of a new sandbox, by the rules of SandboxSpec. 'parent' and 'wanted' may be NULL. The caller owns it. */
int settings_policy(const Settings *settings, const json_t *parent, const json_t *wanted, json_t **ret_policy,
                    Error *err);
