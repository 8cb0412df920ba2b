/* Who takes part in a race, and in which round. */
#pragma once

#include "stages/fixers/fixer.h"

/* One attempt of one fixer. */
typedef struct Entrant {
    const Fixer *fixer;
    json_t *options;    /* Its configuration, under a name that no other entrant has. */
    const char *source; /* Its name in the configuration. */
    size_t index;       /* Among its `count`. */
    int64_t round;      /* A paid fixer's comes after every free one's. */
    bool optional;      /* A default, which takes part only where it applies. */
} Entrant;

/* Starts zeroed. The default fixers if the project has "default_fixers", then those of its "fixers", in order. */
typedef struct Lineup {
    Entrant *items;
    size_t count;
} Lineup;

/* The project must outlive the lineup. Release it also after a failure. */
int lineup_build(const json_t *project, Lineup *ret_lineup, Error *err);
void lineup_release(Lineup *lineup);
