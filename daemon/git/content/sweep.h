/* Removes from a mirror the LFS objects and submodule commits that nothing needs. Each is a file whose time says when
 * it was last used, so a running job's stay. What a branch or a stored incident names stays for good, because a
 * rollback must not depend on a remote. */
#pragma once

#include "git/repo.h"

/* Blocks. 'needed' has the ids of the mirror's commits whose content stays. If one cannot be read, nothing goes. */
int content_sweep(const char *mirror, const Strings *needed, Error *err);
