/* The thread that removes expired sandboxes, makes spares, and watches the space that processes in the background use.
 * It sleeps while none of these is due. */
#pragma once

#include "sandbox/service/registry.h"

typedef struct Upkeep Upkeep;

int upkeep_start(Registry *registry, Upkeep **ret_upkeep, Error *err);
/* Call it when a time to live begins, a command has ended, or spares may be lacking. */
void upkeep_wake(Upkeep *upkeep);
/* Accepts NULL. */
void upkeep_stop(Upkeep *upkeep);
