/* darn's own certificate authority, with which the gateway answers for a registry. Only sandboxes trust it. */
#pragma once

#include <gnutls/gnutls.h>

#include "base/allow.h"

#define AUTHORITY_KEY "authority.key"
#define AUTHORITY_CERTIFICATE "authority.pem"

/* Makes those two files in a private folder, unless it has them. Safe beside other processes. */
int authority_ensure(const char *folder, Error *err);

/* A new key, and its certificate for the host. The caller frees *ret_identity, also after a failure. */
int authority_issue(const char *folder, const Endpoint *host, gnutls_certificate_credentials_t *ret_identity,
                    Error *err);
