/* What becomes of the events that an incident's job sends while it runs (stages/common/job_events.h). */
#pragma once

#include "incident/core/engine.h"

void progress_record(Engine *engine, int64_t incident, const char *name, const json_t *event);
