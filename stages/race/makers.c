#include "stages/race/makers.h"

#include "base/sha256.h"
#include "base/text.h"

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
