// Moves candidates that break a constraint to a feasible point nearby, by Newton steps (Takahama and Sakai 2006).
//
// We depart from them in three ways. A step solves the linearised inequalities and the box exactly, so it slides along
// faces. It aims a little inside, which ends a repair in a step or two. And a Jacobian is measured only when the last
// one, kept up by Broyden's (1965) update, stops working.
//
// A slot repairs one candidate after another. Slots work side by side, so that they fill vector lanes and teams.
#ifndef THALWEG_CONSTRAINTS_REPAIR_H
#define THALWEG_CONSTRAINTS_REPAIR_H

#include "../core/random.h"
#include "quadratic.h"

// Tuned on CEC2006.
#define REPAIR_MOST_STEPS 40
#define REPAIR_MOST_JACOBIANS 8
#define REPAIR_UNIFORM_DRAWS 50
#define REPAIR_MOST_DRAWS 250
#define REPAIR_TRUSTED \
    ((wide)0.01f)  // A Jacobian from this near, relative to the variables' scales, is as good as new.
#define REPAIR_STALE ((wide)0.5f)     // One from beyond this is measured again.
#define REPAIR_FUTILE ((wide)0.95f)   // A step on a fresh Jacobian that leaves this share of the way ends the repair.
#define REPAIR_MOST_SHRINKAGE 16      // Of an equality's terms since its Jacobian was measured.

// Each array has a leading axis over the slots.
typedef struct {
    whole slots;
    whole movable;     // Variables that aren't fixed.
    offset states;     // RepairSlot
    offset points;     // real[2][size]: the best point of this repair, and where the Jacobian was measured
    offset readings;   // wide[3][rows]: values, roundings, and the values at the best point
    offset jacobians;  // wide[nonlinear][size]
} RepairSettings;

typedef enum {
    SLOT_TAKE,
    SLOT_BEGIN,
    SLOT_STEP,
    SLOT_IDLE,
    SLOT_VALUES,  // This and the rest wait for answers.
    SLOT_JACOBIAN,
    SLOT_DIFFERENCES,
} SlotPhase;

typedef struct {
    whole phase;
    whole candidate;
    whole place;  // Of its points in the request.
    whole draws;
    whole steps;
    whole jacobians;
    whole known;  // Whether it has ever had a Jacobian.
    whole fresh;  // Whether that was measured at the best point.
    whole stuck;  // Whether no step meets even the linear rows.
    wide reach;
    wide violation;
    wide remainder;
} RepairSlot;

// A block of candidates, and how they are to be treated.
typedef struct {
    whole count;
    offset points;
    offset violations;
    wide depth;    // How far inside a repair aims, as a share of how far outside the point was.
    whole sample;  // Whether a point may be drawn anew.
    whole copies;  // How many at the start must not move.
    bits64 key;
} Block;

typedef struct {
    whole index;
    whole movable;
    GLOBAL RepairSlot *slot;
    GLOBAL real *x, *best, *site;
    GLOBAL wide *best_values;
    Reading at;
} Repair;

DEVICE_FN Repair repair_open(Team team, const Rows *r, const RepairSettings *s, const Block *block, whole index) {
    Repair m;
    m.index = index;
    m.movable = s->movable;
    m.slot = ARRAY(RepairSlot, s->states) + index;
    m.x = ARRAY(real, block->points) + CLAMP(m.slot->candidate, 0, block->count - 1) * r->size;
    m.best = ARRAY(real, s->points) + 2 * index * r->size;
    m.site = m.best + r->size;
    m.at.values = ARRAY(wide, s->readings) + 3 * index * rows_count(r);
    m.at.roundings = m.at.values + rows_count(r);
    m.best_values = m.at.roundings + rows_count(r);
    m.at.jacobian = ARRAY(wide, s->jacobians) + index * r->nonlinear * r->size;
    return m;
}

// Make the integers of a solved step whole, one at a time, each time solving again for the rest.
DEVICE_FN bool repair_round(Team team, const Rows *r, Quadratic *q, whole first) {
    for (whole k = 0; k < q->n; k++) {
        const whole j = (first + k) % q->n;
        if (!TABLE(whole, r->integer)[j]) continue;
        const wide wanted = q->step[j], nearest = rint(wanted);
        q->unit[j] = 0;
        q->step[j] = q->start[j] = nearest;
        if (fabs(wanted - nearest) <= ROOT_EPSILON) continue;
        for (int side = 0; !quadratic_solve(team, r, q); side++) {
            if (side > 0) return false;
            q->start[j] = nearest + (wanted > nearest ? 1 : -1);
        }
    }
    return true;
}

// One step on the first `rows` rows. It asks for less and less until the linearised rows allow it, and changes
// integers only when the other variables can't do enough. Returns whether the point moved.
OUTLINED_FN bool repair_step(Team team, const Rows *r, const QuadraticSettings *s, const Block *block, const Repair *m,
                             whole rows) {
    GLOBAL const RepairSlot *slot = m->slot;
    Quadratic q = quadratic_open(team, r, s, m->index, m->at.jacobian, rows);
    const bits32 draw = (bits32)(slot->candidate * REPAIR_MOST_DRAWS + slot->draws);
    const wide depth = block->depth * random_unit(random_stream(block->key, 100), draw);
    const bool may_round = r->integers && slot->violation > 0;
    bool solved = false;
    for (int rung = block->sample ? 0 : 2; rung < (rows > r->linear ? 7 : 5) && !solved; rung++) {
        const bool rounds = may_round && rung >= 4;
        if (rung == 4 && !rounds) continue;
        const wide inside = rung == 1 ? depth / 8 : rung == 2 && block->sample ? depth / 256 : depth;
        const wide reach = rung < 3 ? 1 + inside : rung < 5 ? 1 : rung == 5 ? (wide)0.4f : (wide)0.1f;
        quadratic_set_box(team, r, &q, m->x);
        quadratic_set_rows(team, r, &q, m->at, reach * slot->reach);
        for (whole i = 0; i < rows && slot->violation == 0; i++) {  // Nothing is lost by asking for more.
            if (!row_is_equality(team, r, i)) continue;
            q.roundings[q.n + i] = row_aim(r, m->at.roundings[i], row_terms(team, r, m->at, m->x, i));
        }
        for (whole j = 0; j < q.n; j++) {
            q.unit[j] = rounds || !TABLE(whole, r->integer)[j] ? variable_unit(team, r, j, m->x[j]) : 0;
        }
        solved = quadratic_solve(team, r, &q);
        if (solved && rounds) {
            solved = repair_round(team, r, &q, random_below(random_stream(block->key, 101), draw, (bits32)q.n));
        }
    }
    bool moved = false;
    for (whole j = 0; j < q.n && solved; j++) {
        const real x = variable_moved(team, r, j, m->x[j], q.step[j]);
        moved |= x != m->x[j];
        m->x[j] = x;
    }
    return moved;
}

DEVICE_FN whole repair_finish(Team team, const Block *block, const Repair *m) {
    const wide violation = m->slot->violation;
    ARRAY(real, block->violations)[m->slot->candidate] = violation > 0 ? MAX((real)violation, REAL_TINY) : 0;
    return SLOT_TAKE;
}

// Meet the linear rows, which takes no call of user code. A long step leaves rounding for a second to mend.
DEVICE_FN whole repair_begin(Team team, const Rows *r, const QuadraticSettings *s, const Block *block,
                             const Repair *m) {
    GLOBAL RepairSlot *slot = m->slot;
    slot->steps = slot->jacobians = slot->fresh = slot->stuck = 0;
    slot->reach = 1;
    for (int turn = 0;; turn++) {
        rows_measure(team, r, m->at, m->x, r->linear);
        const Grade grade = rows_grade(team, r, m->at, m->x, r->linear, JACOBIAN_NEAR);
        slot->violation = grade.violation;
        if (!grade.unsafe || turn == 4 || slot->candidate < block->copies) break;
        if (repair_step(team, r, s, block, m, r->linear)) continue;
        slot->stuck = grade.violation > 0;
        break;
    }
    return r->nonlinear ? SLOT_VALUES : repair_finish(team, block, m);
}

// Another point for a sample. When uniform draws keep failing, the feasible set is a tiny share of the box. Most such
// sets come of variables in order or of a limit on a sum, so some draws are then sorted, or shrunk towards the lower
// corner, the middle or the upper corner.
DEVICE_FN void repair_redraw(Team team, const Rows *r, const Block *block, const Repair *m) {
    const whole n = r->size, draw = m->slot->draws++, style = draw < REPAIR_UNIFORM_DRAWS ? 0 : draw % 6;
    const Stream stream = random_stream(random_split(block->key, m->slot->candidate), 102 + draw);
    const wide shrink = style >= 3 ? random_unit(stream, (bits32)n) : 1, centre = (wide)MAX(style - 3, 0) / 2;
    wide rest = 1;
    for (whole j = 0; j < n; j++) {
        wide u = random_unit(stream, (bits32)j);
        if (style == 1 || style == 2) {
            rest *= pow(u, 1 / (wide)(n - j));  // The next of n sorted draws (Bentley and Saxe 1980).
            u = style == 1 ? 1 - rest : rest;
        }
        u = centre + shrink * (u - centre);
        const bool integer = TABLE(whole, r->integer)[j];
        const wide pad = integer ? (wide)0.5f : 0;
        const wide low = TABLE(real, r->lower)[j] - pad, high = TABLE(real, r->upper)[j] + pad;
        const wide x = TABLE(whole, r->log)[j] ? exp((1 - u) * log(low) + u * log(high)) : (1 - u) * low + u * high;
        m->x[j] = variable_clamp(team, r, j, integer ? rint(x) : x);
    }
}

// How far the point is from being safe, beside how far the best point was: the ratio of their distances to the rows.
DEVICE_FN wide repair_progress(Team team, const Rows *r, const Repair *m) {
    wide now = 0, before = 0;
    for (whole i = 0; i < r->linear + r->nonlinear; i++) {
        const wide excess = row_excess(team, r, i, m->at.values[i]), old = row_excess(team, r, i, m->best_values[i]);
        if (TABLE(whole, r->kinds)[i] == ROW_PREDICATE || excess + old == 0) continue;
        GLOBAL const wide *normal = row_normal(team, r, m->at.jacobian, i);
        wide length = 0;
        for (whole j = 0; j < r->size; j++) length += fabs(normal[j]) * variable_unit(team, r, j, m->best[j]);
        if (length == 0) continue;
        now += excess / length;
        before += old / length;
    }
    return now == 0 && before > 0 ? 0 : now < before ? now / before : 1;
}

// Broyden's update, for the step from the best point.
DEVICE_FN void repair_learn(Team team, const Rows *r, const Repair *m) {
    if (point_distance(team, r, m->best, m->x) < ROOT_EPSILON) return;  // It would learn only rounding.
    wide squares = 0;
    for (whole j = 0; j < r->size; j++) {
        const wide step = (wide)m->x[j] - m->best[j], unit = variable_unit(team, r, j, m->best[j]);
        if (step != 0) squares += (step / unit) * (step / unit);
    }
    for (whole i = r->linear; i < r->linear + r->nonlinear; i++) {
        GLOBAL wide *normal = m->at.jacobian + (i - r->linear) * r->size;
        wide miss = m->at.values[i] - m->best_values[i];
        for (whole j = 0; j < r->size; j++) miss -= normal[j] * ((wide)m->x[j] - m->best[j]);
        if (!isfinite(miss / squares) || TABLE(whole, r->kinds)[i] == ROW_PREDICATE) continue;
        for (whole j = 0; j < r->size; j++) {
            const wide step = (wide)m->x[j] - m->best[j], unit = variable_unit(team, r, j, m->best[j]);
            if (step != 0) normal[j] += miss / squares * (step / unit) / unit;
        }
    }
}

DEVICE_FN whole repair_measure(const Rows *r) { return r->exact ? SLOT_JACOBIAN : SLOT_DIFFERENCES; }

// After a step that did too little: measure the Jacobian, or give up.
DEVICE_FN whole repair_recover(Team team, const Rows *r, const Block *block, const Repair *m) {
    const bool hopeless = m->slot->fresh || m->slot->jacobians >= REPAIR_MOST_JACOBIANS || m->movable == 0;
    return hopeless ? repair_finish(team, block, m) : repair_measure(r);
}

// Go back to the best point, and try half the step if the Jacobian can't be blamed.
DEVICE_FN whole repair_retreat(Team team, const Rows *r, const Block *block, const Repair *m) {
    GLOBAL RepairSlot *slot = m->slot;
    point_copy(m->x, m->best, r->size);
    wide_set(m->at.values, 1, m->best_values, r->linear + r->nonlinear);
    if (!slot->fresh || slot->reach < (wide)0.1f || slot->violation == 0) return repair_recover(team, r, block, m);
    slot->reach /= 4;
    return SLOT_STEP;
}

// Whether the point is as far from the Jacobian's site as many times the terms of an equality that it misses. Near zero
// that may be a tiny distance in the box.
DEVICE_FN bool repair_changed_scale(Team team, const Rows *r, const Repair *m) {
    for (whole i = r->linear; i < r->linear + r->nonlinear; i++) {
        if (!row_is_equality(team, r, i) || row_excess(team, r, i, m->at.values[i]) == 0) continue;
        GLOBAL const wide *normal = row_normal(team, r, m->at.jacobian, i);
        wide change = 0, terms = 0;
        for (whole j = 0; j < r->size; j++) {
            change += fabs(normal[j] * ((wide)m->x[j] - m->site[j]));
            terms += fabs(normal[j]) * MIN(fabs(m->x[j]), fabs(m->site[j]));
        }
        if (change > REPAIR_MOST_SHRINKAGE * terms) return true;
    }
    return false;
}

// A last try for a multiple root at zero, such as that of x^2, which Newton's method only creeps up on: variables too
// small for differences to resolve become zero. Returns whether the point moved.
DEVICE_FN bool repair_try_zero(Team team, const Rows *r, const Repair *m) {
    point_copy(m->best, m->x, r->size);
    wide_set(m->best_values, 1, m->at.values, r->linear + r->nonlinear);
    m->slot->steps = REPAIR_MOST_STEPS;
    for (whole j = 0; j < r->size; j++) {
        if (fabs(m->x[j]) < ROOT_EPSILON * variable_scale(team, r, j, m->x[j])) m->x[j] = variable_clamp(team, r, j, 0);
    }
    return point_distance(team, r, m->x, m->best) > 0;
}

// Judge the point by its values, which have just been measured, or by a new Jacobian.
DEVICE_FN whole repair_judge(Team team, const Rows *r, const Block *block, const Repair *m) {
    GLOBAL RepairSlot *slot = m->slot;
    const whole rows = r->linear + r->nonlinear;
    const bool stepped = slot->phase == SLOT_VALUES && slot->steps > 0;
    const bool is_comparable = slot->known && !repair_changed_scale(team, r, m);
    const wide distance = is_comparable ? point_distance(team, r, m->x, m->site) : INFINITY;
    rows_measure(team, r, m->at, m->x, rows);
    const whole evidence = distance < REPAIR_TRUSTED ? JACOBIAN_NEAR : JACOBIAN_FAR;
    const Grade grade = rows_grade(team, r, m->at, m->x, rows, evidence);
    if (grade.blocked && block->sample && slot->steps == 0 && slot->draws < REPAIR_MOST_DRAWS - 1) {
        repair_redraw(team, r, block, m);
        return SLOT_BEGIN;
    }
    const wide progress = stepped && grade.unsafe ? repair_progress(team, r, m) : 0;
    const bool spoilt = grade.violation == INFINITY || (grade.violation > 0 && slot->violation == 0);
    if (stepped && (progress >= 1 || spoilt)) {
        // A remainder is put down to rounding only where steps can't change it.
        if (grade.violation + grade.remainder > slot->remainder) slot->violation += slot->remainder;
        return repair_retreat(team, r, block, m);
    }
    slot->violation = grade.violation;
    slot->remainder = grade.remainder;
    if (grade.excused && grade.violation == 0 && distance > REPAIR_STALE) return repair_measure(r);
    const bool spent = slot->steps >= REPAIR_MOST_STEPS || (slot->fresh && progress > REPAIR_FUTILE);
    if (spent) slot->violation += grade.remainder;
    const bool has_failed = spent && slot->violation > 0 && slot->candidate >= block->copies;
    if (has_failed && repair_try_zero(team, r, m)) return SLOT_VALUES;
    if (!grade.unsafe || grade.violation == INFINITY || spent || slot->stuck) return repair_finish(team, block, m);
    if (slot->candidate < block->copies) {
        return grade.violation == 0 ? repair_finish(team, block, m) : repair_recover(team, r, block, m);
    }
    if (stepped) {
        repair_learn(team, r, m);
        slot->fresh = false;
        slot->reach = MIN(2 * slot->reach, 1);
    }
    point_copy(m->best, m->x, r->size);
    wide_set(m->best_values, 1, m->at.values, rows);
    const bool stale = stepped ? progress > (wide)0.5f : distance > REPAIR_STALE;
    return stale ? repair_recover(team, r, block, m) : SLOT_STEP;
}

// Work until the slot needs values or has no candidate left. `points` and `answers` are those of the last request.
DEVICE_FN void repair_advance(Team team, const Rows *r, const RepairSettings *s, const QuadraticSettings *qs,
                              const Block *block, whole index, GLOBAL const real *points, GLOBAL const real *answers) {
    Repair m = repair_open(team, r, s, block, index);
    GLOBAL RepairSlot *slot = m.slot;
    if (slot->phase >= SLOT_VALUES) {
        answers += slot->place * r->nonlinear;
        if (slot->phase == SLOT_VALUES) {
            for (whole i = 0; i < r->nonlinear; i++) m.at.values[r->linear + i] = answers[i];
        } else if (slot->phase == SLOT_JACOBIAN && !jacobian_take_exact(team, r, m.at, answers)) {
            slot->phase = SLOT_DIFFERENCES;
            return;
        } else {
            points += slot->place * r->size;
            if (slot->phase == SLOT_DIFFERENCES) jacobian_take(team, r, m.at, m.x, points, answers);
            point_copy(m.site, m.x, r->size);
            slot->known = slot->fresh = true;
            slot->jacobians++;
        }
        slot->phase = repair_judge(team, r, block, &m);
    }
    while (slot->phase < SLOT_IDLE) {
        if (slot->phase == SLOT_TAKE) {
            slot->candidate += s->slots;
            slot->draws = 0;
            slot->phase = slot->candidate < block->count ? SLOT_BEGIN : SLOT_IDLE;
            m = repair_open(team, r, s, block, index);
        } else if (slot->phase == SLOT_BEGIN) {
            slot->phase = repair_begin(team, r, qs, block, &m);
        } else if (repair_step(team, r, qs, block, &m, r->linear + r->nonlinear)) {
            slot->steps++;
            slot->phase = SLOT_VALUES;
        } else {
            slot->phase = repair_recover(team, r, block, &m);
        }
    }
}

#endif
