/* Of a link to the next page only the query is used, so the token stays with the API whatever the link names. That
 * also suits a forge behind a proxy, which links to an address that darn may not reach. */
#include <stdio.h>

#include "base/text.h"
#include "forge/api.h"

typedef struct Pager {
    const ApiListing *listing;
    const char *path;
    json_t *items, *seen;
    size_t read;
    unsigned page;
} Pager;

static char *link_query(const HttpReply *reply) {
    for (const char *at = http_header(reply, "Link"); at && (at = strchr(at, '<'));) {
        const char *end = at + strcspn(at, ">"), *query = memchr(at, '?', (size_t) (end - at));
        SCOPED(memory_release) char *parameters = xstrndup(end, strcspn(end, "<"));
        if (query && (strstr(parameters, "rel=\"next\"") || strstr(parameters, "rel=next")))
            return xstrndup(query, (size_t) (end - query));
        at = end;
    }
    return NULL;
}

static char *page_path(const Forge *forge, const Pager *pager) {
    return xformat("%s%c%s&page=%u", pager->path, strchr(pager->path, '?') ? '&' : '?', forge->type->page_query,
                   pager->page);
}

/* Returns how many were new. */
static size_t items_take(const Forge *forge, Pager *pager, const json_t *array) {
    size_t before = pager->read;

    FOR_EACH_ITEM (item, array) {
        char id[32];
        snprintf(id, sizeof id, "%" PRId64, json_get_int(item, "id"));
        if (!json_is_object(item) || (json_get_int(item, "id") != 0 && json_object_get(pager->seen, id)))
            continue;
        json_object_set_new(pager->seen, id, json_true());
        pager->read++;
        json_t *kept = pager->listing->convert ? pager->listing->convert(forge, item) : json_incref(item);
        if (kept)
            json_array_append_new(pager->items, kept);
    }
    return pager->read - before;
}

/* *ret_next stays NULL after the last page. */
static int page_read(Forge *forge, Pager *pager, const char *path, char **ret_next, Error *err) {
    SCOPED(http_reply_release) HttpReply reply = {0};

    int r = api_fetch(forge, &(ApiCall){.path = path}, &reply, err);
    if (r < 0)
        return r;
    SCOPED(json_release) json_t *body = api_parse(&reply.body);
    const json_t *array = pager->listing->key ? json_object_get(body, pager->listing->key) : body;
    /* Go writes an empty list as null. */
    if (!json_is_array(array) && !json_is_null(array))
        return error_set(err, -EPROTO, "the reply of %s is not a JSON list; check 'url' and 'type'",
                         forge->options.api_url);

    size_t fresh = items_take(forge, pager, array);
    SCOPED(memory_release) char *query = link_query(&reply);
    const char *count = http_header(&reply, "X-Total-Count");
    int64_t total = count ? strtoll(count, NULL, 10) : json_get_int(body, "total_count");
    pager->page++;
    if (query)
        *ret_next = xformat("%.*s%s", (int) strcspn(path, "?"), path, query);
    else if (!text_empty(http_header(&reply, "X-Next-Page")) ||
             (fresh > 0 && (pager->listing->until_empty || total > (int64_t) pager->read)))
        *ret_next = page_path(forge, pager);
    return 0;
}

int api_list(Forge *forge, const ApiListing *listing, json_t **ret_items, Error *err, const char *format, ...) {
    SCOPED(memory_release) char *first = FORMAT_ARGUMENTS(format);
    SCOPED(json_release) json_t *items = json_array(), *seen = json_object();
    Pager pager = {.listing = listing, .path = first, .items = items, .seen = seen, .page = 1};
    SCOPED(memory_release) char *next = page_path(forge, &pager);

    while (next && (listing->pages == 0 || pager.page <= listing->pages)) {
        if (pager.page > FORGE_PAGE_LIMIT)
            return error_set(err, -E2BIG, "the forge's list '%.*s' has more than %d pages", (int) strcspn(first, "?"),
                             first, FORGE_PAGE_LIMIT);
        SCOPED(memory_release) char *path = MOVE(next);
        int r = page_read(forge, &pager, path, &next, err);
        if (r < 0)
            return r;
    }
    *ret_items = MOVE(items);
    return 0;
}
