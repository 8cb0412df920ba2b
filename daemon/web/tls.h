/* The listener's certificate and key. */
#pragma once

#include "base/json.h"

/* Starts zeroed. Both are PEM. */
typedef struct TlsIdentity {
    Buffer chain, key;
} TlsIdentity;

/* Reads the files of the configuration's "tls". libmicrohttpd gives no reason for a refusal, so this checks that they
 * are a certificate and its key. Release the identity also after a failure. */
int tls_identity_read(const json_t *tls, TlsIdentity *ret_identity, Error *err);
void tls_identity_release(TlsIdentity *identity);
