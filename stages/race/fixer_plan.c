#include "stages/race/fixer_plan.h"

#include "base/sha256.h"
#include "base/text.h"

static bool name_is_taken(const FixerPlan *plan, const json_t *configured, const char *name) {
    return json_find(configured, "name", name) || fixer_plan_find(plan, name);
}

static void defaults_add(FixerPlan *plan, const json_t *configured) {
    const ConfigKind *kind;

    for (size_t i = 0; (kind = fixer_kind_at(i)); i++) {
        const Fixer *fixer = fixer_find(kind->name);
        if (!fixer->applies || fixer->paid || name_is_taken(plan, configured, kind->name))
            continue;
        json_t *options = json_pack("{s:s, s:s}", "name", kind->name, "use", kind->name);
        *ARRAY_PUSH(plan->items, plan->count) = (PlannedFixer){
            .fixer = fixer, .options = options, .source = kind->name, .round = 1 + fixer->round, .optional = true};
    }
}

/* With `count`, they are NAME-1, NAME-2 and so on, without the numbers that another fixer's name has. */
static void attempts_add(FixerPlan *plan, const json_t *configured, const json_t *options, const Fixer *fixer) {
    int64_t count = json_get_int(options, "count"), round = json_get_int(options, "round");
    const char *source = json_get_label(options, "name");
    size_t number = 0;

    for (int64_t i = 0; i == 0 || i < count; i++) {
        PlannedFixer planned = {fixer, json_deep_copy(options), source, (size_t) i, round > 0 ? round : 1, false};
        while (count > 1 && name_is_taken(plan, configured, json_get_label(planned.options, "name")))
            json_object_set_new(planned.options, "name", json_sprintf("%s-%zu", source, ++number));
        *ARRAY_PUSH(plan->items, plan->count) = planned;
    }
}

/* Paid fixers keep their order among themselves. */
static void paid_postpone(FixerPlan *plan) {
    int64_t last_free = 0, first_paid = INT64_MAX;

    for (const PlannedFixer *planned = plan->items; planned && planned < plan->items + plan->count; planned++) {
        if (planned->fixer->paid && planned->round < first_paid)
            first_paid = planned->round;
        if (!planned->fixer->paid && planned->round > last_free)
            last_free = planned->round;
    }
    for (size_t i = 0; i < plan->count && first_paid <= last_free; i++)
        if (plan->items[i].fixer->paid)
            plan->items[i].round += last_free + 1 - first_paid;
}

int fixer_plan_build(const Project *project, FixerPlan *ret_plan, Error *err) {
    const json_t *configured = project->fixers;

    if (project->default_fixers)
        defaults_add(ret_plan, configured);
    FOR_EACH_ITEM (options, configured) {
        const Fixer *fixer = fixer_find(json_get_label(options, "use"));
        if (!fixer)
            return error_set(err, -EINVAL, "there is no fixer '%s'", json_get_label(options, "use"));
        attempts_add(ret_plan, configured, options, fixer);
    }
    paid_postpone(ret_plan);
    return 0;
}

void fixer_plan_release(FixerPlan *plan) {
    for (size_t i = 0; i < plan->count; i++)
        json_release(&plan->items[i].options);
    free(plan->items);
    *plan = (FixerPlan){0};
}

const PlannedFixer *fixer_plan_find(const FixerPlan *plan, const char *name) {
    for (size_t i = 0; i < plan->count; i++)
        if (text_equal(json_get_text(plan->items[i].options, "name"), name))
            return &plan->items[i];
    return NULL;
}

/* When and how often a fixer runs does not change what it does. */
static json_t *maker_of(const PlannedFixer *planned) {
    SCOPED(json_release) json_t *options = json_copy(planned->options);

    json_object_del(options, "name");
    json_object_del(options, "round");
    json_object_del(options, "count");
    SCOPED(memory_release) char *text = json_dumps(options, JSON_SORT_KEYS | JSON_COMPACT);
    SCOPED(memory_release) char *definition = sha256_hex(text, strlen(text), 32);
    return json_pack("{s:s, s:s}", "name", planned->source, "definition", definition);
}

static const json_t *replayed_makers(const RepairHistory *history, const Candidate *candidate) {
    const json_t *replayed = json_object_get(candidate->details, "replayed");

    FOR_EACH_ITEM (record, history->replays)
        if (json_equal(json_object_get(record, "incident"), json_object_get(replayed, "incident")))
            return json_object_get(record, "makers");
    return NULL;
}

json_t *makers_of(const Project *project, const RepairHistory *history, const Candidate *candidate) {
    SCOPED(json_release) json_t *makers = json_array();
    SCOPED(fixer_plan_release) FixerPlan plan = {0};
    size_t replays = 0;

    if (fixer_plan_build(project, &plan, IGNORE_ERROR("no plan has no makers")) < 0)
        return NULL;
    for (size_t i = 0; i == 0 || i < candidate->chain.count; i++) {
        const PlannedFixer *planned =
            fixer_plan_find(&plan, candidate->chain.count > 0 ? candidate->chain.items[i] : candidate->name);
        if (!planned)
            return NULL;
        json_array_append_new(makers, maker_of(planned));
        replays += text_equal(planned->fixer->kind.name, "replay");
    }
    /* A chain's details name only the last patch that it replayed. */
    if (replays > 1 || (replays == 1 && json_array_extend(makers, (json_t *) replayed_makers(history, candidate)) < 0))
        return NULL;
    return MOVE(makers);
}

bool maker_is_configured(const Project *project, const json_t *maker) {
    SCOPED(project_release)
    Project *own = project_with(project, json_pack("{s:b}", "default_fixers", !project->fixers));
    SCOPED(fixer_plan_release) FixerPlan plan = {0};

    if (fixer_plan_build(own, &plan, IGNORE_ERROR("no plan has no makers")) < 0)
        return false;
    for (size_t i = 0; i < plan.count; i++) {
        SCOPED(json_release) json_t *configured = maker_of(&plan.items[i]);
        if (json_equal(configured, maker))
            return true;
    }
    return false;
}
