/* The routes for people and their scripts: the JSON API, /metrics and the console's pages. None is open. */
#pragma once

#include "web/exchange.h"

/* Starts zeroed, but for its engine and its exchanges. */
struct Api {
    Engine *engine;
    Exchanges *exchanges;
    Throttle throttle;
};

/* Each is false if the path is not among its own. */
bool api_route_find(const char *path, Route *ret_route);
bool page_route_find(const char *path, Route *ret_route);
