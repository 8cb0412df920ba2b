#include "stages/race/race.h"

#include <sys/param.h>

#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/job_events.h"
#include "stages/common/parallel.h"
#include "stages/race/fixer_run.h"

/* A chain has at most CHAIN_LINKS fixers, and each batch of chains at most CHAIN_RUNS runs. */
enum { RACE_WIDTH = 8, CHAIN_LINKS = 3, CHAIN_RUNS = 16 };

typedef struct FixerRuns {
    FixerRun **items;
    size_t count;
} FixerRuns;

typedef struct Race {
    FixerPlan plan;
    FixerRuns all;     /* Owns them. In the order of the candidates. */
    FixerRuns ended;   /* In the order in which they were started. */
    FixerRuns running; /* The next or the present batch. */
    FixerRun *start;   /* That of the patch which the next to enter go on from, or NULL. */
    json_t *earlier;
    FixerBatch batch;
    bool batch_has_fix;
    int64_t round;
} Race;

static void race_release(Race *race) {
    for (size_t i = race->all.count; i > 0; i--)
        fixer_run_free(race->all.items[i - 1]);
    free(race->all.items);
    free(race->ended.items);
    free(race->running.items);
    json_release(&race->earlier);
    fixer_plan_release(&race->plan);
}

static void runs_add(FixerRuns *runs, FixerRun *run) {
    runs->items = array_grow(runs->items, runs->count, sizeof(FixerRun *));
    runs->items[runs->count++] = run;
}

static void batch_work(void *userdata, size_t index) {
    Race *race = userdata;
    fixer_run_work(race->running.items[index], &race->batch);
}

static void batch_prove(void *userdata, size_t index) {
    Race *race = userdata;
    fixer_run_prove(race->running.items[index], &race->batch, !race->batch_has_fix);
}

static bool runs_have_fix(const FixerRuns *runs) {
    for (size_t i = 0; i < runs->count; i++) {
        const Candidate *candidate = &runs->items[i]->candidate;
        if (candidate->verification.verdict == VERDICT_PASSED && !candidate->flags)
            return true;
    }
    return false;
}

/* Fixers mostly wait, for a model or a registry, so only memory holds them back. */
static size_t race_width(const Race *race) {
    uint64_t memory = race->batch.spec->failing.failure->evidence.result.usage.peak_memory;
    size_t cores = machine_width(0), fitting = machine_width(memory);

    return fitting < cores ? fitting : MAX(RACE_WIDTH, cores);
}

static void batch_run(Race *race) {
    race->batch.earlier = race->earlier;
    race->batch.ended = race->ended.items;
    race->batch.ended_count = race->ended.count;
    parallel_run(race->running.count, race_width(race), batch_work, race);
    race->batch_has_fix = runs_have_fix(&race->running);
    parallel_run(race->running.count, race_width(race), batch_prove, race);

    for (size_t i = 0; i < race->running.count; i++) {
        FixerRun *run = race->running.items[i];
        json_t *candidate = NULL;

        runs_add(&race->ended, run);
        if (run->listed && candidate_to_json(&run->candidate, &candidate, IGNORE_ERROR("it is only for prompts")) >= 0)
            json_array_append_new(race->earlier, candidate);
        if (run->candidate.chain.count < CHAIN_LINKS + (race->start ? race->start->candidate.chain.count + 1 : 0))
            fixer_run_settle(run, race->batch.spec);
    }
    race->running.count = 0;
}

static bool race_is_over(const Race *race) {
    return runs_have_fix(&race->ended) || trials_found_flaky(race->batch.spec->failing.trials);
}

/* `revert` and `merge` work from the failing commit's history, of which a patch is no part. */
static bool works_from_history(const PlannedFixer *planned) {
    return TEXT_IS_ANY(planned->fixer->kind.name, "revert", "merge");
}

/* Whether another run is as good to build on: an earlier one with the same patch and no more flags, or a tool's safe
 * fix on top of this one. */
static bool is_superseded(const Race *race, const FixerRun *below) {
    bool is_earlier = true;

    for (size_t i = 0; i < race->ended.count; i++) {
        const FixerRun *run = race->ended.items[i];
        is_earlier &= run != below;
        if (!run->partial_fix || (run->raised.flags & ~below->raised.flags) || run->only_formats < below->only_formats)
            continue;
        if (run->below == below ? run->only_formats
                                : is_earlier && text_equal(run->candidate.tree.hex, below->candidate.tree.hex))
            return true;
    }
    return false;
}

static bool may_follow(const Race *race, const PlannedFixer *planned, const FixerRun *below) {
    if (planned == below->planned || planned->fixer->paid || planned->round > race->round ||
        works_from_history(planned) || (planned->optional && is_superseded(race, below)))
        return false;
    for (size_t i = 0; i < race->ended.count; i++) {
        const FixerRun *run = race->ended.items[i];
        Verdict verdict = run->candidate.verification.verdict;
        bool hopeless = !run->below && (verdict == VERDICT_PASSED || verdict == VERDICT_TIMEOUT);
        if (run->planned == planned && (run->below == below || hopeless))
            return false;
    }
    return true;
}

/* Adds the runs on top of one patch to the next batch, and opens its partial fix if there are any. */
static void followers_enter(Race *race, FixerRun *below) {
    const char *name = below->candidate.name;
    size_t before = race->running.count;
    Error err = {0};

    for (size_t i = 0; below->partial_fix && i < race->plan.count && race->running.count < CHAIN_RUNS; i++) {
        if (!may_follow(race, &race->plan.items[i], below))
            continue;
        if (partial_fix_open(below->partial_fix, race->batch.spec->failing.workspace, race->plan.items[i].fixer, &err) <
            0) {
            job_note("No fixer can go on from the patch of %s: %s", name, err.message);
            return;
        }
        if (!fixer_run_applies(race->batch.spec, &race->plan.items[i], below))
            continue;
        FixerRun *run = fixer_run_new(&race->plan.items[i], below, race->round);
        runs_add(&race->all, run);
        runs_add(&race->running, run);
    }
    if (race->running.count > before)
        job_note("The patch of %s changes the failure, so other fixers get a turn on top of it.", name);
}

/* The first batch builds on any patch so far, and each further one on those of the batch before. */
static void chains_run(Race *race) {
    for (size_t links = 1, from = 0; links < CHAIN_LINKS && !race_is_over(race); links++) {
        size_t to = race->ended.count;

        for (size_t i = from; i < to; i++)
            followers_enter(race, race->ended.items[i]);
        batch_run(race);
        /* The default fixers have several rounds, and opening it again for each could cost a set-up. */
        for (size_t i = from; i < to && !race->batch.spec->failing.workspace->spec.project->default_fixers; i++)
            if (race->ended.items[i]->partial_fix)
                workspace_close(&race->ended.items[i]->partial_fix->workspace);
        from = to;
    }
}

/* 0 if there is none. */
static int64_t round_next(const Race *race) {
    int64_t next = 0;

    for (size_t i = 0; i < race->plan.count; i++) {
        int64_t round = race->plan.items[i].round;
        if (round > race->round && (next == 0 || round < next))
            next = round;
    }
    return next;
}

static bool takes_part(const RaceSpec *spec, const PlannedFixer *planned) {
    return (spec->culprit_search || !works_from_history(planned)) &&
           (spec->field == FIELD_ALL || !planned->fixer->paid);
}

static void start_take(Race *race, const Candidate *start) {
    FixerRun *run = fixer_run_of_start(start, race->batch.spec);

    runs_add(&race->all, run);
    race->start = run->partial_fix ? run : NULL;
}

/* Gives NULL for a default fixer that does not fit the failure. */
static int run_enter(Race *race, const PlannedFixer *planned, FixerRun **ret_run, Error *err) {
    const RaceSpec *spec = race->batch.spec;

    int r = race->start ? partial_fix_open(race->start->partial_fix, spec->failing.workspace, planned->fixer, err) : 0;
    *ret_run = NULL;
    if (r < 0 || (planned->optional && !fixer_run_applies(spec, planned, race->start)))
        return r;
    *ret_run = fixer_run_new(planned, race->start, planned->round);
    (*ret_run)->listed = true;
    return 0;
}

/* The paid fixers that wait are entered again, on top of what the free ones could mend. */
static int paid_restart(Race *race, Error *err) {
    const RaceSpec *spec = race->batch.spec;
    const Candidate *start = NULL;

    int r = spec->start_find(spec->userdata, &start, err);
    if (start)
        start_take(race, start);
    for (size_t i = 0; r >= 0 && start && race->start && i < race->all.count; i++) {
        FixerRun *old = race->all.items[i], *run = NULL;
        if (!old->planned || !old->planned->fixer->paid || (r = run_enter(race, old->planned, &run, err)) < 0)
            continue;
        verification_set(&old->candidate.verification, VERDICT_CANCELLED, "it starts from the patch of %s",
                         start->name);
        candidate_report(&old->candidate, NULL);
        fixer_run_free(old);
        race->all.items[i] = run;
    }
    return r;
}

/* The search for a culprit is the dearest of all, and tells nothing of a failure that a partial fix mends. */
static int revert_spare(Race *race, FixerRun *run, Error *err) {
    const RaceSpec *spec = race->batch.spec;
    const Candidate *start = NULL;

    int r = spec->start_find(spec->userdata, &start, err);
    run->listed = !start || json_object_get(start->details, "lead") ||
                  json_find(candidate_left(start), "name", spec->failing.failure->evidence.check);
    if (!run->listed) {
        verification_set(&run->candidate.verification, VERDICT_CANCELLED, "%s mends this failure", start->name);
        candidate_report(&run->candidate, NULL);
    }
    return r;
}

static int rounds_run(Race *race, Error *err) {
    bool may_restart = race->batch.spec->start_find;

    for (int64_t next; !race_is_over(race) && (next = round_next(race)) > 0;) {
        race->round = next;
        for (size_t i = 0; may_restart && i < race->plan.count; i++) {
            if (race->plan.items[i].round != next || !race->plan.items[i].fixer->paid)
                continue;
            may_restart = false;
            int r = paid_restart(race, err);
            if (r < 0)
                return r;
        }
        for (size_t i = 0; i < race->all.count; i++) {
            FixerRun *run = race->all.items[i];
            if (!run->planned || run->candidate.round != next)
                continue;
            bool reverts = run->planned->optional && text_equal(run->planned->source, "revert");
            int r = reverts && race->batch.spec->start_find ? revert_spare(race, run, err) : 0;
            if (r < 0)
                return r;
            if (run->listed)
                runs_add(&race->running, run);
        }
        batch_run(race);
        chains_run(race);
    }
    return 0;
}

int race_run(const RaceSpec *spec, Candidates *ret_candidates, Error *err) {
    _Atomic bool verifying = false;
    SCOPED(race_release)
    Race race = {
        .earlier = json_array(),
        .batch = {.spec = spec, .race_start_usec = monotonic_usec(), .verifying = &verifying},
    };

    int r = fixer_plan_build(spec->failing.workspace->spec.project, &race.plan, err);
    if (spec->start)
        start_take(&race, spec->start);
    if (r < 0 || (spec->start && !race.start))
        return r;
    for (size_t i = 0; i < race.plan.count; i++) {
        FixerRun *run = NULL;
        if (takes_part(spec, &race.plan.items[i]) && (r = run_enter(&race, &race.plan.items[i], &run, err)) < 0)
            return r;
        if (!run)
            continue;
        runs_add(&race.all, run);
        candidate_report(&run->candidate, "waiting");
    }
    if ((r = rounds_run(&race, err)) < 0)
        return r;

    for (size_t i = 0; i < race.all.count; i++) {
        FixerRun *run = race.all.items[i];
        if (run->listed && run->candidate.round > race.round)
            candidate_report(&run->candidate, NULL);
        if (!run->listed || (run->candidate.round > race.round && run->planned->optional))
            continue;
        *ARRAY_PUSH(ret_candidates->items, ret_candidates->count) = MOVE(run->candidate);
        if (run->partial.partial)
            *ARRAY_PUSH(ret_candidates->items, ret_candidates->count) = MOVE(run->partial);
    }
    return 0;
}
