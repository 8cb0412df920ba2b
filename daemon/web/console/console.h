/* The web console's files, which travel inside darnd. They know nothing but the JSON API. */
#pragma once

#include <stdbool.h>

#include "web/reply.h"

/* Sets the status, type and content for "/" or "/console/FILE". False, with the reply untouched, for any other path. */
bool console_serve(const char *path, Reply *ret_reply);
