#include "web/tls.h"

#include <openssl/pem.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "config/config.h"

DEFINE_RELEASE(bio_release, BIO, BIO_free)
DEFINE_RELEASE(certificate_release, X509, X509_free)
DEFINE_RELEASE(private_key_release, EVP_PKEY, EVP_PKEY_free)

int tls_identity_read(const json_t *tls, TlsIdentity *ret_identity, Error *err) {
    const char *cert_file = json_get_label(tls, "cert_file"), *key_file = json_get_label(tls, "key_file");
    Buffer *chain = &ret_identity->chain, *key = &ret_identity->key;

    int r = file_read(AT_FDCWD, cert_file, MIB, chain, err);
    if (r < 0 || (r = secret_read(key_file, key, err)) < 0)
        return r;

    SCOPED(bio_release) BIO *chain_input = BIO_new_mem_buf(buffer_text(chain), (int) chain->size);
    SCOPED(bio_release) BIO *key_input = BIO_new_mem_buf(buffer_text(key), (int) key->size);
    SCOPED(certificate_release) X509 *certificate = PEM_read_bio_X509(chain_input, NULL, NULL, NULL);
    /* With an empty passphrase given, nothing is asked on the terminal. */
    SCOPED(private_key_release) EVP_PKEY *private_key = PEM_read_bio_PrivateKey(key_input, NULL, NULL, (char[]){""});
    if (!certificate)
        return error_set(err, -EINVAL, "'%s' holds no PEM certificate", cert_file);
    if (!private_key)
        return error_set(err, -EINVAL, "'%s' holds no PEM private key without a passphrase", key_file);
    if (X509_check_private_key(certificate, private_key) != 1)
        return error_set(err, -EINVAL, "'%s' is not the key of the first certificate in '%s'", key_file, cert_file);
    return 0;
}

void tls_identity_release(TlsIdentity *identity) {
    buffer_release(&identity->chain);
    secret_release(&identity->key);
}
