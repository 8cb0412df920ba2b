/* Whether a release's 'path' is on the volume that it belongs on. With that unmounted, the path leads to the folder
 * beneath, which takes a release just as well and serves nobody. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Notes the mount point that 'path' is below now, unless a deeper one is known. It does not touch 'path', which may
 * hang, so darnd calls it when it starts. */
void volume_remember(const char *state, const char *path);

/* Fails, saying why, if 'path' is read-only, or below a mount point with nothing mounted, or has lost all of the
 * releases that darn made there, whose links are 'known'. It writes nothing there. */
int volume_check(const char *state, const char *path, const Strings *known, Error *err);

/* Once a release has passed: uses up the file with which a person overrode that check. */
void volume_settle(const char *path);
