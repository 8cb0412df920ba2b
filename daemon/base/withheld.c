#include "base/withheld.h"

#include "base/text.h"

static Strings withheld;

void withheld_set(Strings *paths) {
    strings_release(&withheld);
    withheld = MOVE(*paths);
}

bool withheld_has(const char *top, const char *path) {
    FOR_EACH_STRING (secret, &withheld) {
        const char *rest = text_after(secret, top);
        if (rest && *rest == '/' && text_equal(rest + 1, path))
            return true;
    }
    return false;
}
