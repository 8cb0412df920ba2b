/* A cgroup of our own from systemd, for a service that was started beside other programs. */
#pragma once

/* Moves this process into a new delegated scope, which systemd removes once it is empty. Root asks the system's
 * manager, and anyone else their own. Returns a negative errno if there is none, or if it refuses. */
int scope_enter(void);
