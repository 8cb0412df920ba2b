/* The console is served only to a session. Anyone else gets the log-in page with status 401. Browsers load no script or
 * style that comes with that status, so the page holds its own, which its policy names by their hashes. */
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/embed.h"
#include "base/text.h"
#include "web/api.h"
#include "web/console/console.h"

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
    (void) console_serve(request->path, ret_reply);
    reply_header(ret_reply, "Content-Security-Policy",
                 COMMON_POLICY "script-src 'self'; style-src 'self'; font-src 'self'");
}

bool page_route_find(const char *path, Route *ret_route) {
    SCOPED(reply_release) Reply asset = {0};

    if (!text_equal(path, LOGIN_PATH) && !console_serve(path, &asset))
        return false;
    *ret_route = (Route){.answer = page_answer};
    return true;
}
