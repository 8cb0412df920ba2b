/* What Alertmanager's alerts do: run a check, or fail a release that is soaking. */
#pragma once

#include "hooks/source.h"
#include "incident/core/engine.h"

/* Acts on an "alert" EVENT inside the caller's transaction. The receipt's reason lasts until the next call. */
int alert_apply(Engine *engine, const Project *project, const json_t *event, SignalReceipt *ret_receipt, Error *err);
