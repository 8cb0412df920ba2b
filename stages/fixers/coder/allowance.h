/* A coding agent's share of a model's budget. The program makes its own calls, so it is given all that is left, the
 * gateway holds it to that, and what the gateway counts is charged as it goes. */
#pragma once

#include <pthread.h>

#include "gateway/gateway.h"
#include "stages/fixers/budget.h"

/* Starts zeroed. */
typedef struct Allowance {
    const Model *model;
    Spend granted, charged;
    json_t *reading; /* The gateway's latest. */

    Gateway *gateway;
    pthread_t watcher;
    int stop;
} Allowance;

/* Waits for the model's other fixers. Fails as budget_reserve() does. */
int allowance_take(const Model *model, const RepairHistory *history, Allowance *ret_allowance, Error *err);
/* A route's "meter" for it, which the caller owns. */
json_t *allowance_meter(const Allowance *allowance, const json_t *paths);

/* Charges each second from now on, so that a job that is killed has paid. The gateway must last until the end. */
int allowance_watch(Allowance *allowance, Gateway *gateway, Error *err);
/* Stops watching and charges the rest. The program's own account counts where it is higher than the gateway's, up to
 * what was granted. Opens the breaker if the provider turned the account down. */
void allowance_end(Allowance *allowance, Tokens claimed);
/* Gives back what was not spent. */
void allowance_release(Allowance *allowance);
