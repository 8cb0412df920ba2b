/* Health checks over HTTP. */
#pragma once

#include "base/error.h"

/* GETs the URL directly, with no proxy and no redirects, and blocks. Anything but a 2xx reply is an error, whose
 * message does not repeat the URL. */
int http_probe(const char *url, uint64_t timeout_usec, Error *err);
