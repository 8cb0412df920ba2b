/* Works through each project's inbox and polls its forge, one job at a time.
 *
 * An event stays in the inbox until the transaction that applies its finding, and a poll's cursor moves in the one that
 * stores its events. The jobs only read, so after a crash they simply run again. */
#pragma once

#include "hooks/source.h"
#include "incident/core/engine.h"

int triages_start(Engine *engine, Error *err);
void triages_stop(Engine *engine);

/* Stores a batch of webhooks' signals in one transaction. */
DeliverySink delivery_sink(Engine *engine);
