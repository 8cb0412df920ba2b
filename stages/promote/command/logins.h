/* Where git and ssh find what lets darnd's user into a remote. */
#pragma once

#include "base/confine/confine.h"

/* Hides the keys, agents and stored passwords, in their usual places and wherever the settings point, and those of
 * git's settings that may hold one. The known host keys stay readable. */
int logins_hide(Confinement *confinement, Error *err);
