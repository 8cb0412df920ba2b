/* Stores a batch of webhooks' signals in one transaction. */
#pragma once

#include "hooks/delivery.h"
#include "incident/engine.h"

DeliverySink delivery_sink(Engine *engine);
