/* Carrying a named sandbox's processes over: into a fork, or through hibernation.
 *
 * A hibernated sandbox has images and no container. Its record names the images only from when they are on disk until
 * just before its files can change again, so no crash pairs memory with files of another moment. A crash outside that
 * span loses the processes, as it does for any sandbox, and the images are swept as orphans. */
#pragma once

#include "sandbox/service/registry.h"

/* Hold the parent's lock. Gives its files and its processes as of one instant, and leaves it as it was. There are no
 * images if it has no processes. The caller owns both references. */
int live_capture(Sandbox *parent, const json_t *fork_policy, Volume **ret_frozen, Volume **ret_images, Error *err);

/* For a sandbox that no other thread can reach, or under its lock: starts its container from the images. */
int live_resume(Sandbox *sandbox, const Volume *images, Error *err);

/* For a writer: wakes the sandbox if it hibernates. After a failure it still does. */
int hibernation_end(Registry *registry, Sandbox *sandbox, Error *err);

/* Hold the sandbox's lock. Call it often while processes linger: it hibernates the sandbox once they have been idle for
 * the policy's time. */
void hibernation_tend(Registry *registry, Sandbox *sandbox);
