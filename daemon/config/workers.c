#include "config/workers.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"

/* Nomad takes a payload of 16 KiB. */
#define CA_LIMIT (12 * KIB)

int workers_ca_read(const char *path, Buffer *out, Error *err) {
    int r = file_read(AT_FDCWD, path, CA_LIMIT, out, err);

    if (r == -EFBIG)
        return error_set(err, -EINVAL, "'%s' is larger than %s", path, size_text(CA_LIMIT).text);
    if (r >= 0 && (!strstr(buffer_text(out), "-----BEGIN CERTIFICATE-----") || strstr(out->data, "PRIVATE KEY-----")))
        return error_set(err, -EINVAL, "'%s' must hold certificates in PEM, and no private key", path);
    return r;
}

static int ca_check(const json_t *value, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    return workers_ca_read(json_string_value(value), &text, err);
}

static const Option workers_options[] = {
    {.key = "url", .type = OPTION_TEXT, .check = base_url_check},
    {.key = "ca_file", .type = OPTION_PATH, .check = ca_check},
    {.key = "concurrency", .type = OPTION_INTEGER, .fallback = "16", .least = 1, .most = 256},
    {.key = "timeout", .type = OPTION_DURATION, .fallback = "4h", .least = USEC_PER_SEC, .most = 7 * USEC_PER_DAY},
    {.key = "nomad", .type = OPTION_SECTION, .required = true},
    {0},
};

static const Option nomad_options[] = {
    {.key = "address", .type = OPTION_TEXT, .required = true, .check = base_url_check},
    {.key = "job", .type = OPTION_NAME, .fallback = "darn-repair"},
    {.key = "namespace", .type = OPTION_NAME, .fallback = "default"},
    {.key = "poll", .type = OPTION_DURATION, .fallback = "5s", .least = 100 * USEC_PER_MSEC, .most = USEC_PER_MINUTE},
    {.key = "token_file", .type = OPTION_SECRET_FILE},
    {.key = "ca_file", .type = OPTION_PATH},
    {.key = "cert_file", .type = OPTION_PATH},
    {.key = "key_file", .type = OPTION_SECRET_FILE},
    {0},
};

static void address_set(json_t *holder, const char *key, const char *address) {
    size_t size = strlen(address);

    while (address[size - 1] == '/')
        size--;
    json_object_set_new(holder, key, json_stringn(address, size));
}

static int nomad_load(const Loader *loader, const Member *parent, json_t *workers) {
    const Member *member = node_find(parent->value, "nomad");

    int r = loader_part(loader, parent->value, "nomad", nomad_options, workers);
    if (r < 0)
        return r;
    json_t *nomad = json_object_get(workers, "nomad");
    const char *address = json_get_label(nomad, "address");
    if (!json_object_get(nomad, "cert_file") != !json_object_get(nomad, "key_file"))
        return loader_fail(loader, member->line, "'nomad' needs both 'cert_file' and 'key_file', or neither");
    if (!text_after(address, "https://") && (json_object_get(nomad, "cert_file") || json_object_get(nomad, "ca_file")))
        return loader_fail(loader, member->line, "'nomad' has certificates, so its address must start with https://");
    address_set(nomad, "address", address);
    return 0;
}

int workers_load(const Loader *loader, const Node *map, json_t *config) {
    const Member *member = node_find(map, "workers");

    int r = member ? loader_part(loader, map, "workers", workers_options, config) : 0;
    if (r < 0 || !member)
        return r;
    json_t *workers = json_object_get(config, "workers");
    const char *url = json_get_text(workers, "url") ?: json_get_text(config, "public_url");
    r = nomad_load(loader, member, workers);
    if (r < 0)
        return r;
    if (!url)
        return loader_fail(loader, member->line, "'workers' needs the key 'url': where the nodes reach darnd");
    address_set(workers, "url", url);
    return 0;
}
