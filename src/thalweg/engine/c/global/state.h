// The settings and the state of a search.
//
// A search is a series of independent restarts. Each draws a sample, evolves it, and now and then makes a local search:
// a polish of its best member, and an estimate of the tolerance there. docs/algorithms.md has the whole in outline.
#ifndef THALWEG_GLOBAL_STATE_H
#define THALWEG_GLOBAL_STATE_H

#include "../constraints/handler.h"
#include "../core/ledger.h"
#include "../core/random.h"
#include "../core/repeats.h"
#include "../linalg/basis.h"
#include "../local/lbfgs/lbfgs.h"
#include "../local/lm/lm.h"
#include "../local/newton/newton.h"
#include "../local/sqp/sqp.h"
#include "space.h"

// How a restart makes its trials.
typedef enum {
    ALGORITHM_CLASSIC,
    ALGORITHM_SHADE,
    ALGORITHM_CMAES,
    ALGORITHM_IN_PYTHON,
} Algorithm;

// What the ablation benchmark can switch off, as bits of SearchSettings.without.
typedef enum {
    PART_SHADE,
    PART_EIGENVECTOR_CROSSOVER,
    PART_ARCHIVE,
    PART_PBEST,
    PART_ADAPTATION,
    PART_CMAES,
    PART_NEGATIVE_WEIGHTS,
    PART_RANK_ONE_UPDATE,
    PART_GROWTH,
    PART_FIRST_POLISH,
    PART_ONE_BASIN,
    PART_HOPELESS,
    PART_MULTISTART,
    PART_PERTURBATION,
    PART_HOPS,
    PART_WARPS,
    PART_NEWTON_TEST,
    PART_STRICT_AGREEMENT,
    PART_LEVEL_AGREEMENT,
    PART_RIVAL_AGREEMENT,
} Part;

#define USES(part) (!(s->without >> (part) & 1))

// The rows of Population.picks. The first five are distinct random members.
typedef enum {
    PICK_SELF = 5,
    PICK_BEST = 6,
    PICK_COORDINATE = 7,  // Where crossover always takes from the mutant.
    PICK_ROWS = 8,
} Pick;

// The uses of a generation's key, after one for each row of picks.
typedef enum {
    DRAW_MASK = 8,
    DRAW_DITHER,
    DRAW_SLOT,
    DRAW_F,
    DRAW_CR,
    DRAW_EIGENBASIS,
    DRAW_PLACE,
    DRAW_SHUFFLE,
    DRAW_NEIGHBOUR,
} Draw;

typedef enum {
    SEARCH_SAMPLE,
    SEARCH_SAMPLED,
    SEARCH_LEARN,
    SEARCH_TEST_TERMINATION,
    SEARCH_GENERATE,
    SEARCH_SUBMIT,
    SEARCH_SELECT,
    SEARCH_TEST_CONVEXITY,
    SEARCH_BEGIN_LOCAL,
    SEARCH_POLISH,
    SEARCH_ESTIMATE_TOLERANCE,
    SEARCH_END_LOCAL,
    SEARCH_END_RESTART,
    SEARCH_NEWTON_TEST,
    SEARCH_MULTISTART,
    SEARCH_SWEEP,
    SEARCH_REPEATED,
    SEARCH_STOP,
} SearchPhase;

// The mutant is a + F (b - c), or a + F (b - c + d - e), where `terms` names a to e as rows of picks.
typedef struct {
    whole algorithm;
    whole terms[5];
    whole differences;
    whole picks;        // Random members needed.
    whole exponential;  // The kind of crossover.
    whole immediate;    // Whether a trial replaces its parent before the next is made.
    wide least_F;   // F is drawn between these for each generation.
    wide most_F;
    wide CR;
} Strategy;

typedef struct {
    whole first;     // Members in the first restart.
    whole capacity;  // Members in the largest.
    whole grows;
    offset members;     // real[capacity][free]; SHADE's archive of as many follows them
    offset costs;       // real[capacity]: infinity stands for NaN
    offset violations;  // real[capacity]
    offset order;       // bits32[capacity]: the members, best first
    offset picks;       // bits32[PICK_ROWS][capacity]
    offset draws;       // real[capacity][free], for crossover
    // Every block of candidates passes through these, so they have room for the largest.
    offset trials;            // real[][free]
    offset points;            // real[][size], for rows that are mapped or warped
    offset trial_costs;       // real[]
    offset trial_violations;  // real[]
    offset gradient;          // real[size]
} Population;

// The first sample.
typedef struct {
    whole given;
    offset rows;  // Table real[given][free]
} Start;

typedef struct {
    offset F;              // real[capacity], by trial
    offset CR;             // real[capacity]
    offset in_eigenbasis;  // bits32[capacity]: whether it uses eigenvector crossover
    offset gains;          // real[capacity]: by how much it won; negative where it didn't
    offset memories;  // Memory[2]: along the axes, and in the eigenbasis
    offset steps;     // wide[capacity + 1][free], in widths of the box
    offset spare;     // wide[capacity + 1][free]
    offset weights;   // wide[2][capacity + 1]
    offset vectors;   // wide[6][free]
} Adaptation;

typedef struct {
    whole enabled;
    whole max_iterations;
    offset unit;   // Table real[free]: the power of two that L-BFGS sees as 1
    offset lower;  // real[free]
    offset upper;  // real[free]
    LbfgsSettings lbfgs;
    NewtonSettings newton;
    SqpSettings sqp;
    LmSettings lm;  // Of size 0 unless the cost is a sum of squares.
} Polish;

typedef enum {
    KEPT_MINIMA = 32,
} MinimaSize;

// See minima.h.
typedef struct {
    offset costs;   // real[KEPT_MINIMA]
    offset places;  // real[KEPT_MINIMA][free]
} Minima;

// See grid.h.
typedef struct {
    whole slots;     // A power of two, and at least four times the largest block. 0 for no table.
    offset keys;     // bits64[slots]: 0 where empty
    offset costs;    // real[slots], and then room for repeats
    offset sources;  // whole[]: the slot of each candidate
    // Of the candidates that are paid for:
    offset points;   // real[][size]
    offset values;   // real[]
    offset targets;  // whole[]: their slots
} Grid;

typedef struct {
    whole agree;     // 0 for never.
    whole thorough;  // Whether to resolve a minimum as far as rounding allows.
    whole patience;  // Evaluations without a finite cost, before giving up.
    whole caution;   // Evaluations that may go to doubts of an answer on which restarts agree.
    offset one_point;  // Table whole[1]: whether every variable is fixed.
    // A single run with SciPy's rules, where generations >= 0.
    whole generations;
    wide relative;  // NaN for no test.
    wide absolute;
    whole consult;  // Whether the driver is asked after each generation.
} Stopping;

typedef struct {
    Rules rules;
    bits64 seed;
    whole without;  // See Part.
    SearchSpace space;
    Strategy strategy;
    Population population;
    Start start;
    Adaptation adaptation;
    Basis basis;
    Polish polish;
    Minima minima;
    Grid grid;
    Stopping stopping;
    HandlerSettings handler;
    offset minimum;  // real[free]: where the last polish ended
    offset centre;   // real[free]: the point of the present local search
    offset answer;   // real[free]: the best of those in this restart
    offset agreed;   // real[free]: the best answer of any restart
    offset undetermined;  // bits32[free]: what the test of that left undetermined
    RepeatsSettings repeats;
    offset steadiest;  // real[size]: of a noisy cost, the point whose repeats have the lowest mean
} SearchSettings;

// Why a local search is made.
typedef enum {
    REASON_ROUTINE,
    REASON_ONE_BASIN,  // The members lie around the last polished minimum. Does the best of them lead to it?
    REASON_COLLAPSE,   // The costs are the same, by a tolerance that may be out of date.
    REASON_LAST,
    REASON_MULTISTART,  // Not of a member, but of the best of a few fresh points.
} LocalSearchReason;

typedef struct {
    whole algorithm;
    whole warp;   // Of its members' coordinates. See space.h.
    whole count;  // Members.
    whole best;
    whole next;         // The member whose trial comes next.
    whole age;          // Generations.
    whole unrefreshed;  // Trials since the basis was refreshed.
    wide sigma;         // The step size of CMA-ES.
    wide mu_eff;        // Its variance effective selection mass.
    wide reference;     // A good cost from the first sample, which sets the scale of costs.
    // The last progress.
    wide level;
    wide level_violation;
    whole level_age;
    // Local searches.
    whole reason;
    whole local_search_age;
    whole checked_age;  // When a local search or a test of convexity was last considered.
    wide centre_cost;
    wide tolerance;  // Costs that differ by less than this are the same, as measured at the centre.
    wide noise;
    // The last polish.
    whole polish_evaluations;  // Of them all.
    wide polished_from;
    wide polished_cost;
    wide polished_tolerance;
    whole smooth;  // Whether it ended at a smooth minimum.
    whole multistarts;
    whole multistart_began;  // The count of evaluations.
    whole last_gain;         // The last of them that found a lower minimum.
    whole is_hopping;        // Whether the present one began with a hop.
    // The best local search.
    wide cost;
    wide cost_tolerance;
    whole noisy;
    whole tests;      // By Newton's method.
    whole is_tested;  // Whether the last was of the present answer.
    whole is_level;   // Whether that left a variable undetermined.
    wide precision;   // What rounding and the Newton test leave uncertain in its cost.
    whole is_jagged;  // Whether the cost has features far smaller than the variables.
    whole is_raced;
    whole settled;  // Whether the restart ended with evidence of a minimum.
} Restart;

// What a kind of restart has been given.
typedef struct {
    whole restarts;
    whole trials;
} Effort;

typedef struct {
    Request request;  // The candidates' own, while the ledger has another in its place.
    whole repeats;    // How many of its first points are paid for, though they are known.
    whole known;      // Points in the table.
    whole idle;       // Restarts that have ended since the last new point.
    whole swept;
    whole is_repeated;
    whole is_noisy;
    whole is_exhausted;
} GridState;

typedef struct {
    Ledger ledger;
    whole phase;
    whole adopted;  // Members that the driver wrote, to open the first sample.
    whole waiting;  // Whether candidates are in the constraint handler.
    Candidates candidates;
    offset rows;  // Theirs, in the search's coordinates; 0 if they have none.
    whole rows_warp;
    HandlerState handler;
    GridState grid;
    bits64 key;
    Restart restart;
    whole polish_started;
    whole polish_tight;
    whole polished;  // Whether this local search had a polish.
    whole confirmed;  // Whether that came to the same minimum as the one before.
    LocalOutcome local;  // Of the last polish, whichever method ran.
    whole by_lm;
    LbfgsState lbfgs;
    NewtonState newton;
    whole tests_help;  // Whether one has found a lower cost than the restart did.
    whole is_wary;     // Whether restarts have come close in cost but not in place, as they do along a crease.
    whole is_generous;  // Whether the bounds have shown signs of being far too wide.
    whole restarts;  // Those that have ended with a result.
    Effort de;  // SHADE, or a classic strategy.
    Effort cmaes;
    Effort warped;  // Of either algorithm.
    whole warps_tried;
    whole warped_leads;
    whole minima;            // How many are kept.
    wide minimum_tolerance;  // Of the lowest.
    wide hop;                // The length of the next, in widths of the box; 0 before the first.
    whole infeasible_restarts;  // Restarts in a row that found nothing feasible.
    whole flat;    // Whether any sample lay on a plateau.
    wide plateau;  // The cost of the lowest.
    whole agreed;
    wide agreed_cost;
    wide agreed_tolerance;
    wide agreed_precision;
    whole agreed_is_level;
    whole noisy;
    // A noisy cost.
    RepeatsState repeats;
    whole racing;
    whole raced_limit;  // The limit on evaluations for which the last race was run.
    wide steadiest_cost;
    wide steadiest_noise;  // 0 until there is such a point.
    whole verdict;  // A Status. The driver may set it when consulted.
} SearchState;

#define MEMBER(m) (ARRAY(real, s->population.members) + (m) * s->space.free)
#define TRIAL(m) (ARRAY(real, s->population.trials) + (m) * s->space.free)
#define PICKS(row) (ARRAY(bits32, s->population.picks) + (row) * s->population.capacity)

// A member's coordinate j, out of its restart's warp.
DEVICE_FN real member_coordinate(Team team, const SearchSettings *s, const Restart *restart, whole m, whole j) {
    return space_unwarp(team, &s->space, restart->warp, j, MEMBER(m)[j]);
}

DEVICE_FN wide best_member_cost(Team team, const SearchSettings *s, const Restart *restart) {
    return ARRAY(real, s->population.costs)[restart->best];
}

DEVICE_FN bool is_single_run(const SearchSettings *s) { return s->stopping.generations >= 0; }

// Send trials [first, first + count) to the constraint handler.
DEVICE_FN void search_submit(const SearchSettings *s, SearchState *state, whole purpose, whole warp, whole first,
                             whole count) {
    const Population *p = &s->population;
    const whole skip = first * (whole)sizeof(real);
    state->rows = p->trials + skip * s->space.free;
    state->rows_warp = warp;
    state->waiting = true;
    Candidates *candidates = &state->candidates;
    candidates->purpose = purpose;
    candidates->request.kind = ASK_COST;
    candidates->request.count = count;
    candidates->request.points = s->space.mapped || warp ? p->points : state->rows;
    candidates->request.values = p->trial_costs + skip;
    candidates->request.gradients = p->gradient;
    candidates->violations = p->trial_violations + skip;
}

#endif
