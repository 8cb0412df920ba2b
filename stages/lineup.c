#include "stages/lineup.h"

#include "base/text.h"

static bool name_is_taken(const Lineup *lineup, const json_t *configured, const char *name) {
    FOR_EACH_ITEM (options, configured)
        if (text_equal(json_get_text(options, "name"), name))
            return true;
    for (size_t i = 0; i < lineup->count; i++)
        if (text_equal(json_get_text(lineup->items[i].options, "name"), name))
            return true;
    return false;
}

static void defaults_add(Lineup *lineup, const json_t *configured) {
    const ConfigKind *kind;

    for (size_t i = 0; (kind = fixer_kind_at(i)); i++) {
        const Fixer *fixer = fixer_find(kind->name);
        if (!fixer->applies || fixer->paid || name_is_taken(lineup, configured, kind->name))
            continue;
        json_t *options = json_pack("{s:s, s:s}", "name", kind->name, "use", kind->name);
        *ARRAY_PUSH(lineup->items, lineup->count) =
            (Entrant){.fixer = fixer, .options = options, .source = kind->name, .round = 1, .optional = true};
    }
}

/* With `count`, they are NAME-1, NAME-2 and so on, without the numbers that another fixer's name has. */
static void attempts_add(Lineup *lineup, const json_t *configured, const json_t *options, const Fixer *fixer) {
    int64_t count = json_get_int(options, "count"), round = json_get_int(options, "round");
    const char *source = json_get_label(options, "name");
    size_t number = 0;

    for (int64_t i = 0; i == 0 || i < count; i++) {
        Entrant entrant = {fixer, json_deep_copy(options), source, (size_t) i, round > 0 ? round : 1, false};
        while (count > 1 && name_is_taken(lineup, configured, json_get_label(entrant.options, "name")))
            json_object_set_new(entrant.options, "name", json_sprintf("%s-%zu", source, ++number));
        *ARRAY_PUSH(lineup->items, lineup->count) = entrant;
    }
}

/* Paid fixers keep their order among themselves. */
static void paid_postpone(Lineup *lineup) {
    int64_t last_free = 0, first_paid = INT64_MAX;

    for (const Entrant *entrant = lineup->items; entrant && entrant < lineup->items + lineup->count; entrant++) {
        if (entrant->fixer->paid && entrant->round < first_paid)
            first_paid = entrant->round;
        if (!entrant->fixer->paid && entrant->round > last_free)
            last_free = entrant->round;
    }
    for (size_t i = 0; i < lineup->count && first_paid <= last_free; i++)
        if (lineup->items[i].fixer->paid)
            lineup->items[i].round += last_free + 1 - first_paid;
}

int lineup_build(const json_t *project, Lineup *ret_lineup, Error *err) {
    const json_t *configured = json_object_get(project, "fixers");

    if (json_get_bool(project, "default_fixers"))
        defaults_add(ret_lineup, configured);
    FOR_EACH_ITEM (options, configured) {
        const Fixer *fixer = fixer_find(json_get_label(options, "use"));
        if (!fixer)
            return error_set(err, -EINVAL, "there is no fixer '%s'", json_get_label(options, "use"));
        attempts_add(ret_lineup, configured, options, fixer);
    }
    paid_postpone(ret_lineup);
    return 0;
}

void lineup_release(Lineup *lineup) {
    for (size_t i = 0; i < lineup->count; i++)
        json_release(&lineup->items[i].options);
    free(lineup->items);
    *lineup = (Lineup){0};
}
