#include "web/console/console.h"

#include "base/embed.h"
#include "base/memory.h"
#include "base/text.h"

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

static const struct { const char *path, *type, *text; } assets[] = {ASSETS(ASSET_ROW)};

bool console_serve(const char *path, Reply *ret_reply) {
    for (size_t i = 0; i < COUNT_OF(assets); i++) {
        if (!text_equal(path, assets[i].path))
            continue;
        ret_reply->status = 200;
        ret_reply->type = assets[i].type;
        buffer_puts(&ret_reply->content, assets[i].text);
        return true;
    }
    return false;
}
