/* The address of the HTTP listener. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

typedef union ListenAddress {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
} ListenAddress;

/* "127.0.0.1:7420", "[::1]:7420" or "localhost:7420". No name is resolved: "localhost" is 127.0.0.1. */
int listen_parse(const char *text, ListenAddress *ret_address, Error *err);
