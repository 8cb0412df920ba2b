#include "stages/prepare/authorities.h"

#include <gnutls/crypto.h>

#include "base/embed.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"
#include "gateway/proxy/authority.h"

#define BUNDLE_LIMIT (4 * MIB)
#define INSIDE "/var/lib/darn-authorities"

EMBED_TEXT(authority_presets, "config/network/authorities.json");

static bool file_add(const char *path, Strings *out) {
    SCOPED(memory_release) char *real = text_empty(path) ? NULL : realpath(path, NULL);
    struct stat status;

    if (!real || access(real, R_OK) < 0 || stat(real, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    if (!strings_contain(out, real))
        strings_add(out, real);
    return true;
}

void authorities_of_host(Strings *out_paths) {
    SCOPED(json_release) json_t *presets = json_loads(authority_presets, 0, NULL);

    FOR_EACH_ITEM (path, json_object_get(presets, "system"))
        if (file_add(json_string_value(path), out_paths))
            break;
    FOR_EACH_ITEM (name, json_object_get(presets, "variables"))
        (void) file_add(getenv(json_string_value(name)), out_paths);
}

int authorities_own_folder(char **ret_folder, Error *err) {
    int r = state_cache_folder("authority", ret_folder, err);
    return r < 0 ? r : authority_ensure(*ret_folder, err);
}

/* Such a file may hold a private key too. */
static int certificates_append(const char *path, Buffer *out, Error *err) {
    static const char first[] = "-----BEGIN CERTIFICATE-----", last[] = "-----END CERTIFICATE-----";
    SCOPED(buffer_release) Buffer text = {0};

    int r = file_read(AT_FDCWD, path, BUNDLE_LIMIT, &text, err);
    for (const char *at = buffer_text(&text), *end; (at = strstr(at, first)) && (end = strstr(at, last)); at = end)
        buffer_printf(out, "%.*s%s\n", (int) (end - at), at, last);
    return r;
}

/* The name comes from the content, so a warm base is not used with other authorities. The caller frees *ret_inside. */
static int bundle_lend(Policy *policy, const Strings *files, char **ret_inside, Error *err) {
    SCOPED(buffer_release) Buffer bundle = {0};
    SCOPED(memory_release) char *folder = NULL;
    uint8_t digest[32] = {0};

    int r = state_cache_folder("bundles", &folder, err);
    for (size_t i = 0; r >= 0 && i < files->count; i++)
        r = certificates_append(files->items[i], &bundle, err);
    if (r < 0)
        return r;
    (void) gnutls_hash_fast(GNUTLS_DIG_SHA256, buffer_text(&bundle), bundle.size, digest);
    SCOPED(memory_release) char *name = text_hex(digest, 8), *path = xformat("%s/%s.pem", folder, name);
    if (access(path, R_OK) < 0 && (r = file_replace(AT_FDCWD, path, buffer_text(&bundle), bundle.size, 0644, err)) < 0)
        return r;
    *ret_inside = xformat(INSIDE "/%s.pem", name);
    toolchains_lend(&policy->toolchains, path, *ret_inside);
    return 0;
}

void policy_hide(Policy *policy, const char *path) {
    SCOPED(memory_release) char *real = realpath(path, NULL);

    if (!json_object_get(policy->json, "secret_files"))
        json_object_set_new(policy->json, "secret_files", json_array());
    json_array_append_new(json_object_get(policy->json, "secret_files"), json_text(real ?: path));
}

static int own_lend(Policy *policy, Strings *out_files, Error *err) {
    SCOPED(memory_release) char *folder = NULL, *inside = NULL;

    int r = authorities_own_folder(&folder, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *key = xformat("%s/" AUTHORITY_KEY, folder);
    SCOPED(memory_release) char *certificate = xformat("%s/" AUTHORITY_CERTIFICATE, folder);
    policy_hide(policy, key);
    strings_add(out_files, certificate);
    r = bundle_lend(policy, &(Strings){(char *[]){certificate, NULL}, 1}, &inside, err);
    if (r >= 0)
        json_set_text(json_object_get(policy->json, "env"), "DARN_AUTHORITY", inside);
    return r;
}

int authorities_lend(Policy *policy, bool own, Error *err) {
    SCOPED(json_release) json_t *presets = json_loads(authority_presets, 0, NULL), *added = json_object();
    SCOPED(strings_release) Strings files = {0};
    SCOPED(memory_release) char *inside = NULL;
    json_t *env = json_object_get(policy->json, "env");

    authorities_of_host(&files);
    int r = own ? own_lend(policy, &files, err) : 0;
    if (r < 0 || files.count == 0)
        return r;
    if (files.count == 1 && json_has_string(json_object_get(presets, "system"), files.items[0]) &&
        !json_object_get(policy->json, "rootfs"))
        inside = xstrdup(files.items[0]);
    else if ((r = bundle_lend(policy, &files, &inside, err)) < 0)
        return error_add(err, r, "cannot gather this host's certificate authorities");
    FOR_EACH_ITEM (item, json_object_get(presets, "variables")) {
        const char *name = json_string_value(item), *other = json_get_text(json_object_get(presets, "overrides"), name);
        bool needed = own || files.count > 1 || getenv(name);
        if (!other || (needed && !json_object_get(env, other)))
            json_set_text(added, name, inside);
    }
    json_object_update_missing(env, added);
    return 0;
}
