#include "worker/link.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "http/client.h"
#include "job/remote/remote.h"
#include "store/hash.h"

#define PATIENCE (2 * USEC_PER_MINUTE)
#define FIRST_PAUSE (100 * USEC_PER_MSEC)
#define LONGEST_PAUSE (3 * USEC_PER_SEC)

int link_check(const json_t *payload, Error *err) {
    const char *url = json_get_label(payload, "url");

    if (!text_after(url, "http://") && !text_after(url, "https://"))
        return error_set(err, -EINVAL, "'url' must be darnd's address, starting with http:// or https://");
    if (json_get_int(payload, "assignment") <= 0)
        return error_set(err, -EINVAL, "'assignment' must be a number");
    if (!text_is_name(json_get_label(payload, "project")))
        return error_set(err, -EINVAL, "'project' must be a project's name");
    return *json_get_label(payload, "token") ? 0 : error_set(err, -EINVAL, "'token' is missing");
}

int link_open(const json_t *payload, const char *folder, Link *ret_link, Error *err) {
    const char *url = json_get_label(payload, "url"), *ca = json_get_text(payload, "ca");

    *ret_link = (Link){.url = xformat("%s%sworker/%" PRId64, url, text_ends_with(url, "/") ? "" : "/",
                                      json_get_int(payload, "assignment")),
                       .authorization = xformat("Bearer %s", json_get_label(payload, "token")),
                       .claim = secret_invent(""),
                       .ca_file = ca ? xformat("%s/ca.pem", folder) : NULL};
    return ca ? file_replace(AT_FDCWD, ret_link->ca_file, ca, strlen(ca), 0600, err) : 0;
}

void link_release(Link *link) {
    free(link->url);
    free(link->authorization);
    free(link->claim);
    free(link->ca_file);
    *link = (Link){0};
}

/* -EAGAIN if it is worth another try. */
static int send_once(const HttpRequest *request, Buffer *out, Error *err) {
    SCOPED(http_reply_release) HttpReply reply = {0};
    SCOPED(json_release) json_t *refusal = NULL;

    int r = http_send(request, &reply, err);
    if (r < 0)
        return r == -EHOSTUNREACH || r == -ETIMEDOUT ? -EAGAIN : r == -EINVAL ? -EPROTO : r;
    if (reply.status == 200) {
        buffer_append(out, buffer_text(&reply.body), reply.body.size);
        return 0;
    }
    (void) json_parse(buffer_text(&reply.body), reply.body.size, &refusal,
                      IGNORE_ERROR("a proxy may answer in any form"));
    const char *reason = json_get_text(refusal, "error");
    /* A proxy in front may refuse too, which says nothing about the assignment. */
    if (reason && (reply.status == 401 || reply.status == 409))
        return error_set(err, LINK_DISMISSED, "%.300s", reason);
    return error_set(err, reply.status >= 500 || reply.status == 429 ? -EAGAIN : -EPROTO, "darnd answered %d: %.300s",
                     reply.status, reason ?: "no reason given");
}

static int link_send(const Link *link, const char *path, const char *type, const Buffer *body, Buffer *out,
                     Error *err) {
    SCOPED(memory_release) char *url = xformat("%s/%s", link->url, path);
    const HttpHeader headers[] = {
        {"Authorization", link->authorization}, {"Darn-Claim", link->claim}, {type ? "Content-Type" : NULL, type}, {0}};
    HttpRequest request = {
        .url = url, .headers = headers, .body = body, .reply_limit = REMOTE_PIECE_LIMIT, .ca_file = link->ca_file};
    uint64_t deadline = monotonic_usec() + PATIENCE;

    for (uint64_t pause = FIRST_PAUSE;; pause = MIN(2 * pause, LONGEST_PAUSE)) {
        int r = send_once(&request, out, err);
        if (r != -EAGAIN)
            return r;
        if (monotonic_usec() >= deadline)
            return error_add(err, -EHOSTUNREACH, "darnd has been away for %s", duration_text(PATIENCE).text);
        if (pause == FIRST_PAUSE)
            log_warning("waiting for darnd: %s", err->message);
        *err = (Error){0};
        (void) usleep((useconds_t) pause);
    }
}

int link_call(const Link *link, const char *verb, const json_t *body, json_t **ret_answer, Error *err) {
    SCOPED(buffer_release) Buffer text = {0}, answer = {0};

    json_append_line(&text, body);
    int r = link_send(link, verb, "application/json", &text, &answer, err);
    if (r >= 0 && json_parse(buffer_text(&answer), answer.size, ret_answer, err) < 0)
        return error_add(err, -EPROTO, "the answer is not darnd's");
    return r;
}

int link_download(const Link *link, const char *name, uint64_t size, const char *folder, Error *err) {
    SCOPED(memory_release) char *file = xformat("%s/%s", folder, name);
    SCOPED(fd_release) int fd = open(file, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_add(err, -errno, "cannot write '%s'", file);
    for (uint64_t offset = 0; offset < size;) {
        SCOPED(memory_release) char *path = xformat("%s/%" PRIu64, name, offset);
        SCOPED(buffer_release) Buffer piece = {0};

        int r = link_send(link, path, NULL, NULL, &piece, err);
        if (r < 0)
            return r;
        if (piece.size == 0)
            return error_set(err, -EPROTO, "the %s ends after %" PRIu64 " of %" PRIu64 " bytes", name, offset, size);
        r = fd_write_all(fd, piece.data, piece.size);
        if (r < 0)
            return error_add(err, r, "cannot write '%s'", file);
        offset += piece.size;
    }
    return 0;
}

int link_upload(const Link *link, const char *name, const char *folder, uint64_t *ret_size, Error *err) {
    SCOPED(memory_release) char *file = xformat("%s/%s", folder, name);
    SCOPED(buffer_release) Buffer whole = {0};

    int r = file_read(AT_FDCWD, file, REMOTE_REPORT_LIMIT, &whole, err);
    for (size_t offset = 0; r >= 0 && offset < whole.size; offset += REMOTE_PIECE_LIMIT) {
        SCOPED(memory_release) char *path = xformat("%s/%zu", name, offset);
        SCOPED(buffer_release) Buffer answer = {0};
        Buffer piece = {.data = whole.data + offset, .size = MIN(whole.size - offset, REMOTE_PIECE_LIMIT)};
        r = link_send(link, path, "application/octet-stream", &piece, &answer, err);
    }
    *ret_size = whole.size;
    return r;
}
