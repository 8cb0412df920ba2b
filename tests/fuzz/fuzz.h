/* One libFuzzer program holds every target, and FUZZ_TARGET chooses among them. */
#pragma once

#include <assert.h>

#include "base/buffer.h"

/* Tables end with a zeroed row. */
typedef struct FuzzTarget {
    const char *name;
    /* The input is followed by a NUL, and by nothing that may be read. */
    void (*run)(const char *name, const Buffer *input);
} FuzzTarget;

extern const FuzzTarget webhook_targets[], parser_targets[];
