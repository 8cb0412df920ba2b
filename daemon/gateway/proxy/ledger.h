/* What a gateway counts between two reports. Safe from threads. Record before the client can see the effect, so that
 * the report after a command holds all that the command did. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/allow.h"

#define LEDGER_DENIAL_LIMIT 32

/* Starts zeroed. */
typedef struct Ledger {
    _Atomic uint64_t sent, received;
    pthread_mutex_t lock;
    json_t *denials;
    int64_t denied;
} Ledger;

void ledger_deny(Ledger *ledger, const Endpoint *target, const char *message);
/* The report that gateway_report() describes, which the caller owns. Counting starts anew. */
json_t *ledger_take(Ledger *ledger);
