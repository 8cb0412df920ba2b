/* The listener's certificate and key, which can be renewed while it runs. */
#pragma once

#include <microhttpd.h>

#include "base/json.h"

typedef struct TlsIdentity TlsIdentity;

/* Reads the files of the configuration's "tls", and replaces *identity, which may be NULL, if they have changed. A
 * failure leaves it as it was. */
int tls_identity_renew(const json_t *tls, TlsIdentity **identity, Error *err);
/* As MHD_OPTION_ARRAY takes them, for as long as the identity lives. None for NULL. */
const struct MHD_OptionItem *tls_identity_options(const TlsIdentity *identity);
/* Makes a connection that has just been accepted present it. */
void tls_identity_present(const TlsIdentity *identity, struct MHD_Connection *http);
/* Only once no connection is left. */
void tls_identity_free(TlsIdentity *identity);
