/* What Alertmanager's alerts do: run a check, or fail a release that is soaking. */
#pragma once

#include "incident/core/engine.h"
#include "store/intake/signals.h"

/* Acts on the "alerts" of an EVENT, inside the caller's transaction. */
SignalReceipt alerts_apply(Engine *engine, const Project *project, const json_t *alerts);
