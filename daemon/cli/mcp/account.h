/* Counting a profile's sandboxes, and charging what they use. All the servers of one user share the records, which are
 * files under a lock. Without a profile every call here succeeds and does nothing. */
#pragma once

#include "cli/mcp/tool.h"

/* Room for sandboxes that are about to exist. It is held by locks, so it goes with its process. Starts zeroed. */
typedef struct Reservation {
    int *fds;
    size_t count;
} Reservation;

/* Reserves room for as many of the names as fit, in order, and returns how many. -EDQUOT if that is less than 'least'.
 * Release it once they exist or have failed. */
int account_reserve(const ToolCall *call, const Strings *full_names, size_t least, Reservation *room, Error *err);
int account_reserve_one(const ToolCall *call, const char *full_name, Reservation *room, Error *err);
void reservation_release(Reservation *room);

/* Charges the call's spending, and what the profile's sandboxes have used since they were last charged, in the
 * background too. Renews the call's profile. What a failure leaves uncharged of the sandboxes' is charged next time. */
int account_settle(ToolCall *call, Error *err);
