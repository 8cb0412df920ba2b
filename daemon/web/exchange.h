/* Calls made over HTTP, and those among them that wait.
 *
 * A call that waits is asked again shortly after the event loop has done anything else, and when its patience ends. So
 * no part of the daemon has to announce its changes, and an idle daemon stays asleep. */
#pragma once

#include "web/auth.h"

/* What a reply may wait for. Each kind has its own share of the connections. */
typedef enum Wait { WAIT_NONE, WAIT_NEWS, WAIT_JOB, WAIT_ENGINE } Wait;

typedef struct Exchanges Exchanges;

int exchanges_new(Engine *engine, Exchanges **ret_exchanges, Error *err);
/* Drops the calls that wait, unanswered, and kills their jobs. */
void exchanges_free(Exchanges *exchanges);
DEFINE_RELEASE(exchanges_release, Exchanges, exchanges_free)

/* Makes the call that 'fields' describes. Fills in the reply, or leaves it zeroed and uses the responder later. */
void exchange_start(Exchanges *exchanges, Wait wait, const Visitor *visitor, json_t *fields, Responder responder,
                    Reply *ret_reply);
