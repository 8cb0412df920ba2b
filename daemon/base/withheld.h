/* darn's secret files, which a job must not take along from a person's checkout. */
#pragma once

#include "base/buffer.h"

/* Takes over the paths, which are absolute and have no links. Call it before there are threads. */
void withheld_set(Strings *paths);

/* Whether 'path', relative to the real path 'top', is one of them. */
bool withheld_has(const char *top, const char *path);
