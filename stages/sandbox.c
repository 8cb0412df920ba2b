#include "stages/sandbox.h"

#include "base/quantity.h"
#include "base/text.h"
#include "stages/parallel.h"
#include "stages/report.h"
#include "stages/turn.h"
#include "stages/workspace.h"

/* A chain has at most CHAIN_LINKS fixers, and each heat of chains at most CHAIN_TURNS turns. */
enum { RACE_WIDTH = 8, CHAIN_LINKS = 3, CHAIN_TURNS = 16 };

typedef struct Turns {
    Turn **items;
    size_t count;
} Turns;

typedef struct Race {
    Lineup lineup;
    Turns all;     /* Owns them. In the order of the candidates. */
    Turns ended;   /* In the order in which they were started. */
    Turns running; /* The next or the present heat. */
    json_t *earlier;
    Heat heat;
    int64_t round;
} Race;

static void race_release(Race *race) {
    for (size_t i = race->all.count; i > 0; i--)
        turn_free(race->all.items[i - 1]);
    free(race->all.items);
    free(race->ended.items);
    free(race->running.items);
    json_release(&race->earlier);
    lineup_release(&race->lineup);
}

static void turns_add(Turns *turns, Turn *turn) {
    turns->items = array_grow(turns->items, turns->count, sizeof(Turn *));
    turns->items[turns->count++] = turn;
}

static void heat_work(void *userdata, size_t index) {
    Race *race = userdata;
    turn_run(race->running.items[index], &race->heat);
}

static void heat_run(Race *race) {
    race->heat.earlier = race->earlier;
    race->heat.ended = race->ended.items;
    race->heat.ended_count = race->ended.count;
    parallel_run(race->running.count, RACE_WIDTH, heat_work, race);

    for (size_t i = 0; i < race->running.count; i++) {
        Turn *turn = race->running.items[i];
        json_t *candidate = NULL;

        turns_add(&race->ended, turn);
        if (turn->listed && candidate_to_json(&turn->candidate, &candidate, &(Error){0}) >= 0)
            json_array_append_new(race->earlier, candidate);
        if (turn->candidate.chain.count < CHAIN_LINKS)
            turn_settle(turn, race->heat.spec);
    }
    race->running.count = 0;
}

static bool race_is_over(const Race *race) {
    for (size_t i = 0; i < race->ended.count; i++) {
        const Candidate *candidate = &race->ended.items[i]->candidate;
        if (candidate->verification.verdict == VERDICT_PASSED && !candidate->flags)
            return true;
    }
    return trials_found_flaky(race->heat.spec->ground.trials);
}

/* `revert` and `merge` work from the failing commit's history, of which a patch is no part. */
static bool may_follow(const Race *race, const Entrant *entrant, const Turn *below) {
    const char *kind = entrant->fixer->kind.name;

    if (entrant == below->entrant || entrant->fixer->paid || entrant->round > race->round ||
        text_equal(kind, "revert") || text_equal(kind, "merge"))
        return false;
    for (size_t i = 0; i < race->ended.count; i++) {
        const Turn *turn = race->ended.items[i];
        Verdict verdict = turn->candidate.verification.verdict;
        bool hopeless = !turn->below && (verdict == VERDICT_PASSED || verdict == VERDICT_TIMEOUT);
        if (turn->entrant == entrant && (turn->below == below || hopeless))
            return false;
    }
    return turn_applies(race->heat.spec, entrant, below);
}

/* Enters the turns on top of one patch into the next heat, and opens its foothold if there are any. */
static void followers_enter(Race *race, Turn *below) {
    const char *name = candidate_name(&below->candidate);
    bool open = false;
    Error err = {0};

    for (size_t i = 0; below->foothold && i < race->lineup.count && race->running.count < CHAIN_TURNS; i++) {
        if (!may_follow(race, &race->lineup.items[i], below))
            continue;
        if (!open && foothold_open(below->foothold, &err) < 0) {
            report_note("No fixer can go on from the patch of %s: %s", name, err.message);
            return;
        }
        open = true;
        Turn *turn = turn_new(&race->lineup.items[i], below, race->round);
        turns_add(&race->all, turn);
        turns_add(&race->running, turn);
    }
    if (open)
        report_note("The patch of %s changes the failure, so other fixers get a turn on top of it.", name);
}

/* The first heat builds on any patch so far, and each further one on those of the heat before. */
static void chains_run(Race *race) {
    for (size_t links = 1, from = 0; links < CHAIN_LINKS && !race_is_over(race); links++) {
        size_t to = race->ended.count;

        for (size_t i = from; i < to; i++)
            followers_enter(race, race->ended.items[i]);
        heat_run(race);
        for (size_t i = from; i < to; i++)
            if (race->ended.items[i]->foothold)
                foothold_close(race->ended.items[i]->foothold);
        from = to;
    }
}

/* 0 if there is none. */
static int64_t round_next(const Race *race) {
    int64_t next = 0;

    for (size_t i = 0; i < race->lineup.count; i++) {
        int64_t round = race->lineup.items[i].round;
        if (round > race->round && (next == 0 || round < next))
            next = round;
    }
    return next;
}

static void rounds_run(Race *race) {
    for (int64_t next; !race_is_over(race) && (next = round_next(race)) > 0;) {
        race->round = next;
        for (size_t i = 0; i < race->all.count; i++)
            if (race->all.items[i]->candidate.round == next)
                turns_add(&race->running, race->all.items[i]);
        heat_run(race);
        chains_run(race);
    }
}

int race_run(const RaceSpec *spec, Candidates *ret_candidates, Error *err) {
    _Atomic bool verifying = false;
    SCOPED(race_release)
    Race race = {
        .earlier = json_array(),
        .heat = {.spec = spec, .race_start_usec = monotonic_usec(), .verifying = &verifying},
    };

    int r = lineup_build(spec->ground.workspace->spec.project, &race.lineup, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < race.lineup.count; i++) {
        const Entrant *entrant = &race.lineup.items[i];
        if (entrant->optional && !turn_applies(spec, entrant, NULL))
            continue;
        Turn *turn = turn_new(entrant, NULL, entrant->round);
        turns_add(&race.all, turn);
        candidate_report(&turn->candidate, "waiting");
    }
    rounds_run(&race);

    for (size_t i = 0; i < race.all.count; i++) {
        Turn *turn = race.all.items[i];
        if (turn->candidate.round > race.round)
            candidate_report(&turn->candidate, NULL);
        if (!turn->listed)
            continue;
        *ARRAY_PUSH(ret_candidates->items, ret_candidates->count) = turn->candidate;
        if (turn->partial.partial)
            *ARRAY_PUSH(ret_candidates->items, ret_candidates->count) = turn->partial;
        turn->candidate = turn->partial = (Candidate){0};
    }
    return 0;
}

void candidates_release(Candidates *candidates) {
    for (size_t i = 0; i < candidates->count; i++)
        candidate_release(&candidates->items[i]);
    free(candidates->items);
    *candidates = (Candidates){0};
}
