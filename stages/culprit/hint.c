#include "stages/culprit/hint.h"

#include <ctype.h>

#include "base/fs.h"
#include "git/hunks.h"

static bool text_has_word(const char *text, const char *word) {
    for (const char *at = text; (at = strcasestr(at, word)); at++)
        if ((at == text || !isalnum((unsigned char) at[-1])) && !isalnum((unsigned char) at[strlen(word)]))
            return true;
    return false;
}

Mention failure_mentions(const Failure *failure, const char *path) {
    const char *excerpt = failure->excerpt ?: "", *name = path_name(path);
    SCOPED(memory_release) char *stem = xstrndup(name, strcspn(name, "."));

    if (text_has_word(excerpt, name))
        return MENTION_NAME;
    return strlen(stem) >= 3 && text_has_word(excerpt, stem) ? MENTION_STEM : MENTION_NONE;
}

static void lines_add(char sign, const Entry *side, Span span, Strings *out) {
    SCOPED(strings_release) Strings lines = {0};

    strings_split(&lines, buffer_text(&side->content) + span.start, span.size, '\n');
    FOR_EACH_STRING (line, &lines)
        strings_adopt(out, xformat("%c%s", sign, line));
}

/* Appends, sorted, each changed line behind its sign. False if the file does not change by lines alone. */
static bool file_lines(PatchFile *file, Strings *out) {
    SCOPED(hunks_release) Hunks hunks = {0};
    Patch patch = {file, 1};
    bool by_lines = hunks_split(&patch, &hunks, IGNORE_ERROR("it is only a hint")) >= 0;

    for (size_t i = 0; i < hunks.count; i++) {
        by_lines = by_lines && hunks.items[i].kind == HUNK_LINES;
        lines_add('-', &file->before, hunks.items[i].before, out);
        lines_add('+', &file->after, hunks.items[i].after, out);
    }
    strings_sort(out);
    return by_lines;
}

bool commit_shares_change(Repo *repo, const HistoryCommit *commit, const Patch *patch) {
    for (size_t i = 0; i < patch->count; i++) {
        SCOPED(patch_release) Patch own = {0};
        SCOPED(strings_release) Strings wanted = {0}, changed = {0};

        if (history_file_change(repo, commit, patch->files[i].path, &own, IGNORE_ERROR("it is only a hint")) < 0 ||
            own.count == 0)
            continue;
        if (!file_lines(&patch->files[i], &wanted) || wanted.count == 0)
            return true;
        (void) file_lines(own.files, &changed);
        FOR_EACH_STRING (line, &changed)
            if (strings_search(&wanted, line))
                return true;
    }
    return false;
}
