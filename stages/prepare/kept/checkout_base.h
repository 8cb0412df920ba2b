/* A large checkout's files, kept in a named sandbox from one run to the next, so that a run copies only what changed.
 *
 * Nothing of the project runs in it. It holds a record of what it was given, and is replaced as a warm base is. A user
 * has a few, and each goes after a week without use. Whatever fails here costs only time. */
#pragma once

#include "stages/prepare/workspace.h"

/* Fills the workspace's 'pristine' fork from its checkout. */
int checkout_base_fill(Workspace *workspace, Error *err);
