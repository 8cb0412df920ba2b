/* /worker/ASSIGNMENT/...: the routes that a job's token opens, and no other credential does. */
#pragma once

#include "web/routes.h"

/* False if the path is not among them. */
bool worker_route_find(const char *path, Route *ret_route);
