/* Decides which channel hears of what, and sends the queue of store/records/notifications.h: one job at a time for
 * each channel. */
#pragma once

#include "incident/core/engine.h"

/* What was being sent is sent again after the next start. */
void notify_stop(Engine *engine);
/* Sends what is due, and asks for a round when more will be. Call it in every round, outside a transaction. */
void notify_advance(Engine *engine);
