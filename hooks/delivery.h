/* Signals from webhooks are stored in batches, so that many share one write to the disk. */
#pragma once

#include "hooks/source.h"

typedef struct Delivery {
    Signal signal; /* A failure, a success or an event. */
    /* The outcome, which starts zeroed. The caller frees 'reason', which is also the receipt's. */
    SignalReceipt receipt;
    char *reason;
    Error failure; /* With a code, nothing of this signal was stored. -EBUSY when the queue is full. */
} Delivery;

typedef struct DeliverySink {
    /* Takes them in order, and returns once all that have no failure are stored durably. */
    void (*deliver)(void *userdata, Delivery *deliveries, size_t count);
    void *userdata;
} DeliverySink;
