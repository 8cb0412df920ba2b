#include "stages/fixers/dependency/manifest.h"

#include "base/text.h"
#include "base/utf8.h"
#include "stages/common/pattern.h"
#include "stages/prepare/versions.h"

void manifest_splice(Buffer *text, size_t start, size_t end, const char *replacement) {
    Buffer edited = {0};

    buffer_append(&edited, buffer_text(text), start);
    buffer_puts(&edited, replacement);
    buffer_append(&edited, buffer_text(text) + end, text->size - end);
    buffer_release(text);
    *text = edited;
}

size_t manifest_bom_size(const Buffer *text) {
    return utf8_bom_size(buffer_text(text));
}

const char *manifest_line_end(const Buffer *text) {
    const char *start = buffer_text(text), *end = strchr(start, '\n');
    return end && end > start && end[-1] == '\r' ? "\r\n" : "\n";
}

bool range_starts_above(const char *range, const char *version) {
    while (*range) {
        size_t sign = strcspn(range, "0123456789"), size = strspn(range + sign, "0123456789.");
        if (size > 0 && !memchr(range, '<', sign) && !memchr(range, '!', sign)) {
            SCOPED(memory_release) char *floor = xstrndup(range + sign, size);
            return version_compare("", floor, version) > 0;
        }
        range += sign;
        range += strcspn(range, ", ");
    }
    return false;
}

bool range_takes_bound(const char *range, const Requirement *requirement) {
    return requirement->bounds && !range_starts_above(range, requirement->version) &&
           !MATCHES("\\|\\||==| - |[()]|^[=v]?\\d++\\.\\d++\\.\\d|^[a-w]", range, NULL);
}

/* Without such a line npm asks whichever registry is configured. */
static bool names_new_registry(const char *line, const Buffer *before) {
    const char *url = text_after(line + strspn(line, " \t"), "\"resolved\": \"");
    const char *host = url ? text_after(url, "https://") ?: text_after(url, "http://") : NULL;

    if (!host || !strstr(host, "/-/") || text_after(host, "registry.npmjs.org/"))
        return false;
    SCOPED(memory_release) char *origin = xstrndup(url, (size_t) (host - url) + strcspn(host, "/") + 1);
    return !strstr(buffer_text(before), origin);
}

bool manifest_tidy(const Buffer *before, Buffer *after) {
    static const char *const local_signs[] = {"://127.", "@127.0.0.", "://localhost", "://[::1]", "file:///"};
    const char *line_end = manifest_line_end(before), *at = buffer_text(after) + manifest_bom_size(after);
    Buffer tidy = {0};

    buffer_append(&tidy, UTF8_BOM, manifest_bom_size(before));
    while (*at) {
        size_t size = strcspn(at, "\n");
        SCOPED(memory_release) char *line = xstrndup(at, size - (size > 0 && at[size - 1] == '\r'));
        bool ended = at[size] == '\n';

        at += size + ended;
        if (!names_new_registry(line, before)) {
            buffer_printf(&tidy, "%s%s", line, ended ? line_end : "");
        } else if (!text_ends_with(line, ",") && tidy.size > strlen(line_end)) {
            size_t comma = tidy.size - strlen(line_end) - 1;
            manifest_splice(&tidy, comma, comma + (tidy.data[comma] == ','), "");
        }
    }
    buffer_release(after);
    *after = tidy;
    for (size_t i = 0; i < COUNT_OF(local_signs); i++)
        if (strstr(buffer_text(after), local_signs[i]) && !strstr(buffer_text(before), local_signs[i]))
            return false;
    return true;
}
