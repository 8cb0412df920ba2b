/* The console is served only to a session. Anyone else gets the log-in page with status 401. Browsers load no script or
 * style that comes with that status, so the page holds its own, which its policy names by their hashes. */
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/embed.h"
#include "base/memory.h"
#include "base/text.h"
#include "web/api.h"
#include "web/routes.h"

/* The web console's files, which travel inside darnd. They know nothing but the JSON API. */

#define STYLE(X, name) X(name, "/console/" #name ".css", #name ".css", "text/css; charset=utf-8")
#define MODULE(X, name) X(name, "/console/" #name ".js", #name ".js", "text/javascript; charset=utf-8")
#define ASSETS(X)                                                                                                      \
    X(page, "/", "index.html", "text/html; charset=utf-8")                                                             \
    X(icon, "/console/icon.svg", "icon.svg", "image/svg+xml")                                                          \
    STYLE(X, base)                                                                                                     \
    STYLE(X, views)                                                                                                    \
    MODULE(X, actions)                                                                                                 \
    MODULE(X, api)                                                                                                     \
    MODULE(X, audit)                                                                                                   \
    MODULE(X, candidates)                                                                                              \
    MODULE(X, charts)                                                                                                  \
    MODULE(X, dialog)                                                                                                  \
    MODULE(X, diff)                                                                                                    \
    MODULE(X, dom)                                                                                                     \
    MODULE(X, evidence)                                                                                                \
    MODULE(X, format)                                                                                                  \
    MODULE(X, incident)                                                                                                \
    MODULE(X, incidents)                                                                                               \
    MODULE(X, keys)                                                                                                    \
    MODULE(X, live)                                                                                                    \
    MODULE(X, logs)                                                                                                    \
    MODULE(X, main)                                                                                                    \
    MODULE(X, overview)                                                                                                \
    MODULE(X, queue)                                                                                                   \
    MODULE(X, sandboxes)                                                                                               \
    MODULE(X, submissions)                                                                                             \
    MODULE(X, targets)                                                                                                 \
    MODULE(X, transcript)                                                                                              \
    MODULE(X, widgets)

#define ASSET_EMBED(name, path, file, type) EMBED_TEXT(console_##name, "daemon/web/console/" file);
#define ASSET_ROW(name, path, file, type) {path, type, console_##name},

ASSETS(ASSET_EMBED)

static const struct Asset { const char *path, *type, *text; } assets[] = {ASSETS(ASSET_ROW)};

static const struct Asset *asset_find(const char *path) {
    for (size_t i = 0; i < COUNT_OF(assets); i++)
        if (text_equal(path, assets[i].path))
            return &assets[i];
    return NULL;
}

#define LOGIN_PATH "/login"
#define COMMON_POLICY                                                                                                  \
    "default-src 'none'; connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "              \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; "

EMBED_TEXT(login_html, "daemon/web/login.html");

static void inline_allow(Buffer *policy, const char *element) {
    SCOPED(memory_release) char *opening = xformat("<%s>", element), *closing = xformat("</%s>", element);
    const char *start = strstr(login_html, opening) + strlen(opening);
    unsigned char sum[SHA256_DIGEST_LENGTH], base64[2 * SHA256_DIGEST_LENGTH];

    SHA256((const unsigned char *) start, (size_t) (strstr(start, closing) - start), sum);
    EVP_EncodeBlock(base64, sum, sizeof sum);
    buffer_printf(policy, "%s-src 'sha256-%s'; ", element, (const char *) base64);
}

static void login_serve(Reply *reply) {
    SCOPED(buffer_release) Buffer policy = {0};

    reply_release(reply);
    *reply = (Reply){.status = MHD_HTTP_UNAUTHORIZED, .type = "text/html; charset=utf-8", .is_routine = true};
    buffer_puts(&reply->content, login_html);
    buffer_puts(&policy, COMMON_POLICY);
    inline_allow(&policy, "script");
    inline_allow(&policy, "style");
    reply_header(reply, "Content-Security-Policy", policy.data);
    reply_header(reply, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"darn\"");
}

static void page_answer(Site *site, const Route *route, const Request *request, Reply *ret_reply) {
    SCOPED(visitor_release) Visitor visitor = {0};

    (void) route;
    if (text_equal(request->path, LOGIN_PATH) ||
        !auth_identify(site->api->engine, &site->api->throttle, request, &visitor, ret_reply)) {
        if (ret_reply->status <= MHD_HTTP_UNAUTHORIZED)
            login_serve(ret_reply);
        return;
    }
    const struct Asset *asset = asset_find(request->path);
    *ret_reply = (Reply){.status = MHD_HTTP_OK, .type = asset->type};
    buffer_puts(&ret_reply->content, asset->text);
    reply_header(ret_reply, "Content-Security-Policy",
                 COMMON_POLICY "script-src 'self'; style-src 'self'; font-src 'self'");
}

bool page_route_find(const char *path, Route *ret_route) {
    if (!text_equal(path, LOGIN_PATH) && !asset_find(path))
        return false;
    *ret_route = (Route){.answer = page_answer};
    return true;
}
