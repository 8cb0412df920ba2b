/* Stores a batch of webhooks' signals in one transaction. */
#pragma once

#include "hooks/source.h"
#include "incident/core/engine.h"

DeliverySink delivery_sink(Engine *engine);
