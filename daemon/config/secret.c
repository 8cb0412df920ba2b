#include <ctype.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"
#include "config/config.h"

#define SECRET_LIMIT (16 * KIB)

int secret_read(const char *path, Buffer *out, Error *err) {
    /* The event loop calls this, so it must not wait for a pipe's writer. */
    SCOPED(fd_release) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_add(err, -errno, "cannot read '%s'", path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, -EINVAL, "'%s' is not a regular file", path);

    char secret[SECRET_LIMIT + 1];
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, secret, sizeof secret));
    if (got < 0)
        return error_add(err, -errno, "cannot read '%s'", path);

    size_t size = (size_t) got;
    if (size > 0 && secret[size - 1] == '\n')
        size -= size > 1 && secret[size - 2] == '\r' ? 2 : 1;
    int r = 0;
    if ((size_t) got > SECRET_LIMIT)
        r = error_set(err, -EFBIG, "'%s' is larger than %s", path, size_text(SECRET_LIMIT).text);
    else if (size == 0)
        r = error_set(err, -EINVAL, "'%s' is empty", path);
    if (r >= 0) {
        buffer_append(out, secret, size);
        redact_learn(secret, size);
    }
    explicit_bzero(secret, (size_t) got);
    return r;
}

int secret_read_word(const char *path, const char *noun, Buffer *out, Error *err) {
    SCOPED(secret_release) Buffer secret = {0};

    int r = secret_read(path, &secret, err);
    if (r < 0)
        return r;
    const char *start = text_after(secret.data, "\xef\xbb\xbf") ?: secret.data, *end = secret.data + secret.size;
    start += strspn(start, " \t\r\n");
    size_t size = 0;
    while (isgraph((unsigned char) start[size]) && !strchr("\"\\", start[size]))
        size++;
    if (size == 0 || start + size + strspn(start + size, " \t\r\n") != end)
        return error_set(err, -EINVAL, "'%s' must hold the %s alone: one word of ASCII, with no quotes", path, noun);
    buffer_append(out, start, size);
    return 0;
}

void secret_release(Buffer *secret) {
    if (secret->data)
        explicit_bzero(secret->data, secret->size);
    buffer_release(secret);
}
