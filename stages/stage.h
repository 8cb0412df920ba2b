/* Promotion stage types. Their functions run in a job, as darnd's user. */
#pragma once

#include "config/option.h"

/* Walks the stage types, for the configuration loader. */
const ConfigKind *stage_kind_at(size_t index);
