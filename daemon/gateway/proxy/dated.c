#include "gateway/proxy/dated.h"

#include <regex.h>

#include "base/text.h"

#define PYPI_JSON "application/vnd.pypi.simple.v1+json"

typedef struct Rewind {
    const char *moment, *accepts;
    size_t dated, undated;
} Rewind;

struct IndexFormat {
    const char *name, *paths, *type;
    const char *(*rewind)(Rewind *rewind, const Buffer *document, Buffer *out);
};

/* Registries give their times in UTC. */
static bool is_later(Rewind *rewind, const char *time) {
    ++*(time ? &rewind->dated : &rewind->undated);
    return time && strncmp(time, rewind->moment, strlen("YYYY-MM-DDTHH:MM:SS")) > 0;
}

static void html_append(Buffer *out, const char *text) {
    for (; *text; text++)
        if (strchr("&<>\"", *text))
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_append(out, text, 1);
}

/* The simple index for clients from before its JSON form. */
static void links_append(Buffer *out, const json_t *files) {
    buffer_puts(out, "<!DOCTYPE html>\n<html><body>\n");
    FOR_EACH_ITEM (file, files) {
        const char *digest = json_get_text(json_object_get(file, "hashes"), "sha256");
        buffer_puts(out, "<a href=\"");
        html_append(out, json_get_label(file, "url"));
        if (digest && !strchr(json_get_label(file, "url"), '#')) {
            buffer_puts(out, "#sha256=");
            html_append(out, digest);
        }
        if (json_get_text(file, "requires-python")) {
            buffer_puts(out, "\" data-requires-python=\"");
            html_append(out, json_get_label(file, "requires-python"));
        }
        buffer_puts(out,
                    json_get_bool(file, "yanked") || json_get_text(file, "yanked") ? "\" data-yanked=\"\">" : "\">");
        html_append(out, json_get_label(file, "filename"));
        buffer_puts(out, "</a>\n");
    }
    buffer_puts(out, "</body></html>\n");
}

/* A file is NAME-VERSION-TAGS.whl or NAME-VERSION.tar.gz. */
static bool version_has_file(const char *version, const json_t *files) {
    SCOPED(memory_release) char *part = xformat("-%s", version);

    FOR_EACH_ITEM (file, files) {
        const char *at = strstr(json_get_label(file, "filename"), part), *rest = at ? at + strlen(part) : "";
        if (*rest == '-' || text_after(rest, ".t") || text_equal(rest, ".zip"))
            return true;
    }
    return false;
}

static const char *pypi_rewind(Rewind *rewind, const Buffer *document, Buffer *out) {
    SCOPED(json_release) json_t *index = json_loadb(buffer_text(document), document->size, 0, NULL);
    SCOPED(json_release) json_t *files = json_array(), *hidden = json_array(), *versions = json_array();

    if (!json_is_array(json_object_get(index, "files")))
        return NULL;
    FOR_EACH_ITEM (file, json_object_get(index, "files"))
        json_array_append(is_later(rewind, json_get_text(file, "upload-time")) ? hidden : files, file);
    if (!strstr(rewind->accepts, PYPI_JSON)) {
        links_append(out, files);
        return "text/html";
    }
    FOR_EACH_ITEM (version, json_object_get(index, "versions"))
        if (json_is_string(version) && (!version_has_file(json_string_value(version), hidden) ||
                                        version_has_file(json_string_value(version), files)))
            json_array_append(versions, version);
    json_object_set(index, "files", files);
    if (json_object_get(index, "versions"))
        json_object_set(index, "versions", versions);
    json_append_line(out, index);
    return PYPI_JSON;
}

/* As npm's own --before: the highest that is left and was not above it, and a prerelease only for want of others. */
static const char *latest_choose(const json_t *versions, const char *former) {
    const char *best[2] = {NULL, NULL};

    FOR_EACH_PAIR (version, manifest, versions) {
        const char **place = &best[strchr(version, '-') != NULL];
        if (strverscmp(version, former) <= 0 && (!*place || strverscmp(version, *place) > 0))
            *place = version;
    }
    return best[0] ?: best[1];
}

static const char *npm_rewind(Rewind *rewind, const Buffer *document, Buffer *out) {
    SCOPED(json_release) json_t *package = json_loadb(buffer_text(document), document->size, JSON_ALLOW_NUL, NULL);
    SCOPED(json_release) json_t *versions = json_object(), *tags = json_object();
    json_t *times = json_object_get(package, "time");

    if (!json_is_object(package))
        return NULL;
    FOR_EACH_PAIR (version, manifest, json_object_get(package, "versions"))
        if (is_later(rewind, json_get_text(times, version)))
            json_object_del(times, version);
        else
            json_object_set(versions, version, manifest);
    FOR_EACH_PAIR (tag, value, json_object_get(package, "dist-tags")) {
        const char *version = json_string_value(value) ?: "";
        if (!json_object_get(versions, version))
            version = text_equal(tag, "latest") ? latest_choose(versions, version) : NULL;
        if (version)
            json_set_text(tags, tag, version);
    }
    json_object_set(package, "versions", versions);
    json_object_set(package, "dist-tags", tags);
    json_append_line(out, package);
    return "application/json";
}

static const char *cargo_rewind(Rewind *rewind, const Buffer *document, Buffer *out) {
    SCOPED(strings_release) Strings lines = {0};

    strings_split(&lines, buffer_text(document), document->size, '\n');
    FOR_EACH_STRING (line, &lines) {
        SCOPED(json_release) json_t *release = json_loads(line, 0, NULL);
        if (*line && !is_later(rewind, json_get_text(release, "pubtime")))
            buffer_printf(out, "%s\n", line);
    }
    return "text/plain";
}

static const IndexFormat formats[] = {
    {"pypi", "^/[^/?]+/?(\\?|$)", PYPI_JSON, pypi_rewind},
    {"npm", "^/(@[^/?]+/)?[^-/?][^/?]*/?(\\?|$)", "application/json", npm_rewind},
    {"cargo", "^/([12]|3/[^/]|[^/]{2}/[^/]{2})/[^/]+$", "text/plain", cargo_rewind},
};

const IndexFormat *index_format_find(const char *name, const char *path) {
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        regex_t paths;
        if (!text_equal(formats[i].name, name) || regcomp(&paths, formats[i].paths, REG_EXTENDED | REG_NOSUB) != 0)
            continue;
        bool lists = regexec(&paths, path, 0, NULL, 0) == 0;
        regfree(&paths);
        return lists ? &formats[i] : NULL;
    }
    return NULL;
}

const char *index_format_type(const IndexFormat *format) {
    return format->type;
}

const char *index_rewind(const IndexFormat *format, const char *moment, const char *accepts, Buffer *document) {
    /* A parsed index is many times its size, so they take turns. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    SCOPED(buffer_release) Buffer given = MOVE(*document);
    Rewind rewind = {.moment = moment, .accepts = accepts};

    HOLD(&lock);
    const char *type = format->rewind(&rewind, &given, document);
    return rewind.dated > 0 || rewind.undated == 0 ? type : NULL;
}
