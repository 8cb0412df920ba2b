/* Serving without privileges. The service then runs as user 0 of a user namespace that holds one user, its starter,
 * and a sandbox has that same user under the id USER_ID. This is a fact about the whole process. */
#pragma once

#include "base/error.h"

#define USER_NAMESPACE_REMEDY                                                                                          \
    "set the sysctls user.max_user_namespaces above 0 and, where it exists, kernel.unprivileged_userns_clone=1; on "   \
    "Ubuntu, load darn's AppArmor profile, which is installed as share/darn/darn.apparmor; in a container, use a "     \
    "seccomp profile that allows unshare"

/* False only for the host's own root with CAP_SYS_ADMIN. */
bool rootless_needed(void);
/* Enters the user namespace. Call it before any thread starts. */
int rootless_enter(Error *err);
bool rootless_active(void);
/* Refuses a command as the sandbox's root, where there is none. */
int rootless_check_root(Error *err);

/* Writes one of the id maps of the process 'pid', or of this one for 0. Returns 0 or a negative errno. */
int id_map_write(pid_t pid, const char *file, const char *content);
