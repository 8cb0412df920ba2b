/* Bodies of the type application/x-www-form-urlencoded. */
#pragma once

#include "hooks/webhook.h"

/* Decodes the one field of that name into an empty buffer. -EBADMSG for none, for two, and for a broken escape. */
int form_field(const Buffer *body, const char *name, Buffer *ret_value, Error *err);

/* Finds a request's JSON text: its body, or the field "payload" of a form, which is decoded into 'storage'. */
int form_payload(const HookRequest *request, Buffer *storage, const Buffer **ret_text, Error *err);
