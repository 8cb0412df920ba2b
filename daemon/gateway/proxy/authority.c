#include "gateway/proxy/authority.h"

#include <arpa/inet.h>
#include <gnutls/x509.h>
#include <time.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "config/config.h"

#define DAY_SEC ((time_t) 24 * 60 * 60)
#define AUTHORITY_DAYS 7300
#define HOST_DAYS 365

typedef struct KeyPair {
    gnutls_x509_privkey_t key;
    gnutls_x509_crt_t certificate;
} KeyPair;

static void pair_release(KeyPair *pair) {
    gnutls_x509_privkey_deinit(pair->key);
    gnutls_x509_crt_deinit(pair->certificate);
}

static int pair_init(KeyPair *pair) {
    return gnutls_x509_privkey_init(&pair->key) ?: gnutls_x509_crt_init(&pair->certificate);
}

static int host_name_set(gnutls_x509_crt_t certificate, const Endpoint *host) {
    bool is_ipv6 = strchr(host->host, ':');
    uint8_t address[16];

    if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, host->host, address) == 1)
        return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_IPADDRESS, address, is_ipv6 ? 16 : 4, 0);
    return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, host->host,
                                                (unsigned) strlen(host->host), 0);
}

/* For a host, or without one for the authority, which is its own issuer. Returns GnuTLS's code. */
static int pair_make(KeyPair *pair, const KeyPair *issuer, const Endpoint *host) {
    uint8_t id[20], issuer_id[20];
    size_t size = sizeof id;
    time_t now = time(NULL), end = now + (host ? HOST_DAYS : AUTHORITY_DAYS) * DAY_SEC;

    int r = pair_init(pair);
    gnutls_x509_crt_t made = pair->certificate;
    r = r
            ?: gnutls_x509_privkey_generate(pair->key, GNUTLS_PK_ECDSA,
                                            GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0);
    r = r ?: gnutls_x509_privkey_get_key_id(pair->key, GNUTLS_KEYID_USE_SHA1, id, &size);
    r = r ?: gnutls_x509_privkey_get_key_id(issuer->key, GNUTLS_KEYID_USE_SHA1, issuer_id, &size);
    if (r < 0)
        return r;
    uint8_t serial[16] = {1};
    memcpy(serial + 1, id, sizeof serial - 1);
    r = gnutls_x509_crt_set_version(made, 3);
    r = r ?: gnutls_x509_crt_set_key(made, pair->key);
    r = r ?: gnutls_x509_crt_set_serial(made, serial, sizeof serial);
    r = r ?: gnutls_x509_crt_set_dn(made, host ? "CN=darn gateway" : "CN=darn gateway authority", NULL);
    r = r ?: gnutls_x509_crt_set_activation_time(made, now - DAY_SEC);
    r = r ?: gnutls_x509_crt_set_expiration_time(made, end);
    r = r ?: gnutls_x509_crt_set_basic_constraints(made, !host, -1);
    r = r ?: gnutls_x509_crt_set_key_usage(made, host ? GNUTLS_KEY_DIGITAL_SIGNATURE : GNUTLS_KEY_KEY_CERT_SIGN);
    r = r ?: gnutls_x509_crt_set_subject_key_id(made, id, sizeof id);
    r = r ?: gnutls_x509_crt_set_authority_key_id(made, issuer_id, sizeof issuer_id);
    if (host)
        r = r ?: host_name_set(made, host) ?: gnutls_x509_crt_set_key_purpose_oid(made, GNUTLS_KP_TLS_WWW_SERVER, 0);
    return r ?: gnutls_x509_crt_sign2(made, issuer->certificate, issuer->key, GNUTLS_DIG_SHA256, 0);
}

int authority_ensure(const char *folder, Error *err) {
    SCOPED(fd_release) int fd = directory_flock(AT_FDCWD, folder, LOCK_EX);
    SCOPED(pair_release) KeyPair pair = {0};
    char key[4 * KIB], certificate[4 * KIB];
    size_t key_size = sizeof key, certificate_size = sizeof certificate;

    if (fd < 0)
        return error_add(err, fd, "cannot lock '%s'", folder);
    if (faccessat(fd, AUTHORITY_KEY, R_OK, 0) == 0 && faccessat(fd, AUTHORITY_CERTIFICATE, R_OK, 0) == 0)
        return 0;
    int r = pair_make(&pair, &pair, NULL);
    r = r ?: gnutls_x509_privkey_export(pair.key, GNUTLS_X509_FMT_PEM, key, &key_size);
    r = r ?: gnutls_x509_crt_export(pair.certificate, GNUTLS_X509_FMT_PEM, certificate, &certificate_size);
    if (r < 0)
        return error_set(err, -EIO, "cannot make the gateway's authority: %s", gnutls_strerror(r));
    /* The key goes first and comes last, so that a crash leaves no pair that does not match. */
    (void) unlinkat(fd, AUTHORITY_KEY, 0);
    r = file_replace(fd, AUTHORITY_CERTIFICATE, certificate, certificate_size, 0644, err);
    return r < 0 ? r : file_replace(fd, AUTHORITY_KEY, key, key_size, 0600, err);
}

static gnutls_datum_t datum_of(const Buffer *text) {
    return (gnutls_datum_t){(unsigned char *) text->data, (unsigned) text->size};
}

int authority_issue(const char *folder, const Endpoint *host, gnutls_certificate_credentials_t *ret_identity,
                    Error *err) {
    SCOPED(memory_release) char *key_path = xformat("%s/" AUTHORITY_KEY, folder);
    SCOPED(memory_release) char *certificate_path = xformat("%s/" AUTHORITY_CERTIFICATE, folder);
    SCOPED(pair_release) KeyPair issuer = {0}, pair = {0};
    SCOPED(secret_release) Buffer key = {0}, certificate = {0};

    int r = file_read(AT_FDCWD, key_path, 16 * KIB, &key, err);
    if (r < 0 || (r = file_read(AT_FDCWD, certificate_path, 16 * KIB, &certificate, err)) < 0)
        return r;
    gnutls_datum_t key_text = datum_of(&key), certificate_text = datum_of(&certificate);
    r = pair_init(&issuer);
    r = r ?: gnutls_x509_privkey_import(issuer.key, &key_text, GNUTLS_X509_FMT_PEM);
    r = r ?: gnutls_x509_crt_import(issuer.certificate, &certificate_text, GNUTLS_X509_FMT_PEM);
    r = r ?: pair_make(&pair, &issuer, host);
    r = r ?: gnutls_certificate_allocate_credentials(ret_identity);
    r = r ?: gnutls_certificate_set_x509_key(*ret_identity, &pair.certificate, 1, pair.key);
    if (r < 0)
        return error_set(err, -EIO, "cannot use the authority in '%s', which may be deleted: %s", folder,
                         gnutls_strerror(r));
    return 0;
}
