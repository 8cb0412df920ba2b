/* Turning a client's command into what process 1 is sent. */
#pragma once

#include "sandbox/init/protocol.h"
#include "sandbox/service/requests/requests.h"

/* Checks the command, and appends the content of INIT_FD_WORDS. */
int command_encode(const ServiceCall *call, InitRequest *ret_request, Buffer *out_words, Error *err);
