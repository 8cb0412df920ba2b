#include "base/ref.h"

#include "base/text.h"

#define REF_LIMIT 255

/* What git-check-ref-format(1) objects to, or NULL. */
static const char *ref_fault(const char *ref) {
    for (const char *at = ref; *at; at++)
        if ((unsigned char) *at <= ' ' || *at == 0x7f || strchr("~^:?*[\\", *at))
            return "it has a space, a control character or one of ~^:?*[\\";
    if (strstr(ref, "..") || strstr(ref, "@{"))
        return "it has '..' or '@{'";
    if (strstr(ref, "//") || text_ends_with(ref, "/"))
        return "it has an empty part";
    if (strstr(ref, "/.") || text_ends_with(ref, "."))
        return "a part starts with a dot, or it ends with one";
    if (strstr(ref, ".lock/") || text_ends_with(ref, ".lock"))
        return "a part ends with '.lock'";

    const char *branch = text_after(ref, REF_BRANCH_PREFIX);
    if (branch && (branch[0] == '-' || text_equal(branch, "HEAD") || text_equal(branch, "@")))
        return "no branch is called HEAD or @, or starts with a dash";
    return NULL;
}

int ref_parse(const char *text, char **ret_ref, Error *err) {
    SCOPED(memory_release) char *ref = xformat("%s%s", text_after(text, "refs/") ? "" : REF_BRANCH_PREFIX, text);
    const char *fault = strlen(ref) > REF_LIMIT ? "it is longer than 255 bytes" : ref_fault(ref);

    if (fault)
        return error_set(err, -EINVAL, "'%.80s' is not a branch or ref name: %s", text, fault);
    *ret_ref = MOVE(ref);
    return 0;
}
