#include "web/tls.h"

#include <gnutls/gnutls.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "config/config.h"

#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct TlsIdentity {
    Buffer chain, key; /* Both are PEM. */
    gnutls_certificate_credentials_t credentials;
    struct MHD_OptionItem options[4];
    TlsIdentity *replaced; /* Open connections may still use it. */
};

void tls_identity_free(TlsIdentity *identity) {
    while (identity) {
        SCOPED(memory_release) TlsIdentity *done = identity;
        identity = done->replaced;
        if (done->credentials)
            gnutls_certificate_free_credentials(done->credentials);
        buffer_release(&done->chain);
        secret_release(&done->key);
    }
}
DEFINE_RELEASE(identity_release, TlsIdentity, tls_identity_free)

static gnutls_datum_t datum_of(const Buffer *pem) {
    return (gnutls_datum_t){(unsigned char *) pem->data, (unsigned) pem->size};
}

static int identity_read(const char *cert_file, const char *key_file, TlsIdentity *identity, Error *err) {
    int r = file_read(AT_FDCWD, cert_file, MIB, &identity->chain, err);
    if (r < 0 || (r = secret_read(key_file, &identity->key, err)) < 0)
        return r;
    if (!strstr(buffer_text(&identity->chain), "CERTIFICATE-----"))
        return error_set(err, -EINVAL, "'%s' holds no PEM certificate", cert_file);

    gnutls_datum_t chain = datum_of(&identity->chain), key = datum_of(&identity->key);
    r = gnutls_certificate_allocate_credentials(&identity->credentials);
    if (r >= 0)
        r = gnutls_certificate_set_x509_key_mem(identity->credentials, &chain, &key, GNUTLS_X509_FMT_PEM);
    if (r == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
        return error_set(err, -EINVAL, "'%s' is not the key of the first certificate in '%s'", key_file, cert_file);
    if (r < 0)
        return error_set(err, -EINVAL, "'%s' and '%s' must be a PEM certificate and its key without a passphrase: %s",
                         cert_file, key_file, gnutls_strerror(r));
    return 0;
}

int tls_identity_renew(const json_t *tls, TlsIdentity **identity, Error *err) {
    static char priorities[] = PRIORITIES;
    SCOPED(identity_release) TlsIdentity *fresh = xalloc(sizeof *fresh);

    int r = identity_read(json_get_label(tls, "cert_file"), json_get_label(tls, "key_file"), fresh, err);
    if (r < 0)
        return error_add(err, r, "cannot use `tls`");
    if (*identity && text_equal((*identity)->chain.data, fresh->chain.data))
        return 0;
    fresh->options[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, fresh->key.data};
    fresh->options[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, fresh->chain.data};
    fresh->options[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, priorities};
    fresh->replaced = *identity;
    *identity = MOVE(fresh);
    return 0;
}

const struct MHD_OptionItem *tls_identity_options(const TlsIdentity *identity) {
    static const struct MHD_OptionItem none[] = {{MHD_OPTION_END, 0, NULL}};
    return identity ? identity->options : none;
}

/* libmicrohttpd keeps the certificate that it was started with, but has not begun the handshake yet. */
void tls_identity_present(const TlsIdentity *identity, struct MHD_Connection *http) {
    gnutls_session_t session = MHD_get_connection_info(http, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    (void) gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials);
}
