/* A fixer proposes a change by editing files in a fork of the failing state. */
#pragma once

#include "config/option.h"

/* Walks the fixer kinds, for the configuration loader. */
const ConfigKind *fixer_kind_at(size_t index);
