/* The routes for people and their scripts: the JSON API, /metrics and the console's pages. None is open. */
#pragma once

#include "web/exchange.h"

/* Starts zeroed, but for its engine and its exchanges. */
struct Api {
    Engine *engine;
    Exchanges *exchanges;
    Throttle throttle;
};
