/* How senders prove that they know the secret. Each check takes a time that tells nothing of the secret, and fails with
 * -EACCES and a message for the sender. */
#pragma once

#include "hooks/webhook.h"

#define SIGNING_TOKEN_PREFIX "whsec_"

/* The header holds 'prefix' and the HMAC-SHA256 of 'text' in hex. */
int signature_check_hex(const HookRequest *request, const char *header, const char *prefix, const Buffer *text,
                        const Buffer *secret, Error *err);
/* The header holds that alone, of the JSON text: a form is signed before it is encoded. */
int signature_check_payload(const HookRequest *request, const char *header, const Buffer *secret, Error *err);
/* Standard Webhooks: the secret is a signing token, and the request was signed within five minutes of 'now_usec'. */
int signature_check_standard(const HookRequest *request, const Buffer *secret, uint64_t now_usec, Error *err);
/* The header holds the secret itself. */
int signature_check_token(const HookRequest *request, const char *header, const Buffer *secret, Error *err);
/* The secret is a bearer token, or the password of any user. */
int signature_check_authorization(const HookRequest *request, const Buffer *secret, Error *err);
