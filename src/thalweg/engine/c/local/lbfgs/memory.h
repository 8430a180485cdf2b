// The model of the inverse Hessian: pairs of changes in x and in g, over a metric or a dense matrix.
//
// Bounds enter by masking: variables on active bounds are left out of every vector, which leaves a model of the rest.
#ifndef THALWEG_LOCAL_LBFGS_MEMORY_H
#define THALWEG_LOCAL_LBFGS_MEMORY_H

#include "../../linalg/running.h"
#include "state.h"

// The diagonal of LBFGS_SCALED: one over the curvature where differences have measured it, up to a factor.
DEVICE_FN wide lbfgs_scaled_weight(Lbfgs run, whole i) {
    wide length = lbfgs_scale(run, i), share = 1;
    if (run.state->has_second_differences) {
        const wide second = lbfgs_second_difference(run, i);
        length = lbfgs_last_step(run, i) / CENTRAL_STEP;
        if (second > run.state->noise.level) share = MAX(run.state->noise.level / second, REAL_EPSILON * REAL_EPSILON);
    }
    return CLAMP(length * share * length, REAL_TINY, REAL_MAX);
}

DEVICE_FN wide lbfgs_weight(Lbfgs run, whole metric, whole i) {
    if (metric == LBFGS_SCALED) return lbfgs_scaled_weight(run, i);
    return metric == LBFGS_GIVEN_DIAGONAL ? LBFGS_TABLE(run.settings->initial)[i] : 1;
}

// Sets the weights, with zeros for the variables whose bounds are active.
DEVICE_FN void lbfgs_find_active_set(Lbfgs run, whole metric) {
    wide active_set = 0;
    EACH(i, run.size) {
        const bool blocked = lbfgs_is_active(run, i, run.x[i], run.g[i]);
        run.weights[i] = blocked ? 0 : (real)lbfgs_weight(run, metric, i);
        if (blocked) active_set += 1 + (wide)(i * 40503 % 1021) / 1024;
    }
    run.state->active_set = team_sum(run.team, active_set);
}

DEVICE_FN wide lbfgs_free(Lbfgs run, whole i, wide value) { return run.weights[i] > 0 ? value : 0; }

// spare = matrix . vector, over the free variables.
DEVICE_FN void lbfgs_multiply(Lbfgs run, GLOBAL const real *matrix, GLOBAL const real *vector) {
    GLOBAL real *spare = LBFGS_ARRAY(real, run.settings->spare);
    SYNC();
    EACH(i, run.size) spare[i] = 0;
    for (whole j = 0; j < run.size; j++) {  // By rows, as the matrix is symmetric.
        const real factor = (real)lbfgs_free(run, j, vector[j]);
        EACH(i, run.size) spare[i] += matrix[j * run.size + i] * factor;
    }
    SYNC();
}

// The factor that gives the metric the curvature of a pair (Nocedal and Wright, equation 7.20).
DEVICE_FN wide lbfgs_gamma(Lbfgs run, GLOBAL const real *y, GLOBAL const real *metric_times_y, wide curvature) {
    const wide unit = 1 / curvature;  // Keeps squares in range whatever the scale of the cost.
    LBFGS_SUM(square, i, lbfgs_free(run, i, y[i] * unit * (metric_times_y[i] * unit) * run.weights[i]));
    return unit / square;
}

DEVICE_FN void lbfgs_downhill(Lbfgs run) { EACH(i, run.size) run.d[i] = (real)lbfgs_free(run, i, -run.g[i]); }

RUNNING_FN whole lbfgs_first_loop_in(Lbfgs run, whole pairs, int fours) {
    RunningVector d;
    running_open(&d, run.d, run.weights, run.size, fours);
    GLOBAL const real *all_s = LBFGS_ARRAY(real, run.settings->s), *all_y = LBFGS_ARRAY(real, run.settings->y);
    GLOBAL wide *scalars = lbfgs_row(run, 0);
    const whole capacity = run.settings->capacity;
    const bool is_masked = run.state->active_set > 0;
    whole newest = -1;
    for (whole age = 0, slot = run.state->newest; age < pairs; age++, slot = (slot > 0 ? slot : capacity) - 1) {
        GLOBAL const real *s = all_s + slot * run.size, *y = all_y + slot * run.size;
        wide curvature = scalars[LBFGS_CURVATURE * capacity + slot];
        if (is_masked) {
            LBFGS_SUM(part, i, lbfgs_free(run, i, (wide)s[i] * y[i]));
            curvature = part > FORWARD_STEP * curvature && part > REAL_TINY ? part : 0;
        }
        const wide along = running_dot(run.team, &d, s);
        const wide alpha = curvature > 0 ? along * (1 / curvature) : 0;  // The division needn't wait for the sum.
        if (LEADER) {
            scalars[LBFGS_FREE_CURVATURE * capacity + slot] = curvature;
            scalars[LBFGS_ALPHA * capacity + slot] = alpha;
        }
        if (curvature > 0 && newest < 0) newest = age;
        running_add(&d, -alpha, y);
    }
    running_close(&d);
    SYNC();
    return newest;
}

// The first loop of Nocedal and Wright's algorithm 7.4. It leaves in d the part of d that the newest `pairs`
// don't explain. Returns the age of the newest pair that is convex over the free variables, or -1.
DEVICE_FN whole lbfgs_first_loop(Lbfgs run, whole pairs) {
    return RUNNING_CALL(run.size, lbfgs_first_loop_in, run, pairs);
}

RUNNING_FN void lbfgs_second_loop_in(Lbfgs run, whole pairs, bool with_alphas, int fours) {
    RunningVector d;
    running_open(&d, run.d, run.weights, run.size, fours);
    GLOBAL const real *all_s = LBFGS_ARRAY(real, run.settings->s), *all_y = LBFGS_ARRAY(real, run.settings->y);
    GLOBAL const wide *curvatures = lbfgs_row(run, LBFGS_FREE_CURVATURE), *alphas = lbfgs_row(run, LBFGS_ALPHA);
    const whole capacity = run.settings->capacity;
    for (whole k = 0, slot = lbfgs_slot(run, pairs - 1); k < pairs; k++, slot = slot + 1 < capacity ? slot + 1 : 0) {
        const wide curvature = curvatures[slot], alpha = with_alphas ? alphas[slot] : 0;
        const wide along = running_dot(run.team, &d, all_y + slot * run.size);
        running_add(&d, curvature > 0 ? alpha - along * (1 / curvature) : 0, all_s + slot * run.size);
    }
    running_close(&d);
}

// The second loop. Without the alphas it just makes d conjugate to the pairs.
DEVICE_FN void lbfgs_second_loop(Lbfgs run, whole pairs, bool with_alphas) {
    RUNNING_CALL(run.size, lbfgs_second_loop_in, run, pairs, with_alphas);
}

// d = weights * d, scaled to have the length 1 without overflow on the way.
DEVICE_FN void lbfgs_weigh_to_unit(Lbfgs run) {
    const wide largest = vector_largest(run.team, run.d, run.size);
    LBFGS_MAX(length, i, fabs(run.d[i]) / largest * run.weights[i] / lbfgs_scale(run, i));
    EACH(i, run.size) run.d[i] = length > 0 ? (real)(run.d[i] / largest * run.weights[i] / length) : 0;
}

// d = H d over the free variables. Returns false if nothing sets its scale, and it then has the length 1.
DEVICE_FN bool lbfgs_two_loops(Lbfgs run, whole pairs) {
    const LbfgsState *state = run.state;
    const whole age = lbfgs_first_loop(run, pairs);
    const bool given_matrix = state->metric == LBFGS_GIVEN_MATRIX;
    GLOBAL const real *spare = LBFGS_ARRAY(real, run.settings->spare);
    wide gamma = 1;
    if (age >= 0 && !state->has_matrix) {
        GLOBAL const real *y = lbfgs_y(run, age);
        if (given_matrix) lbfgs_multiply(run, LBFGS_TABLE(run.settings->initial), y);
        const wide curvature = lbfgs_row(run, LBFGS_FREE_CURVATURE)[lbfgs_slot(run, age)];
        gamma = lbfgs_gamma(run, y, given_matrix ? spare : y, curvature);
    }
    if (state->has_matrix || given_matrix) {
        GLOBAL const real *own = LBFGS_ARRAY(real, run.settings->matrix);
        lbfgs_multiply(run, state->has_matrix ? own : LBFGS_TABLE(run.settings->initial), run.d);
        EACH(i, run.size) run.d[i] = (real)lbfgs_free(run, i, gamma * spare[i]);
    } else if (age >= 0 || state->metric == LBFGS_GIVEN_DIAGONAL) {
        EACH(i, run.size) run.d[i] = (real)(gamma * run.d[i] * run.weights[i]);
    } else {
        lbfgs_weigh_to_unit(run);
        return false;
    }
    lbfgs_second_loop(run, pairs, true);
    return true;
}

// Starts the dense matrix from the metric: as given, or else scaled to the first pair.
DEVICE_FN void lbfgs_start_matrix(Lbfgs run, whole metric, GLOBAL const real *y, wide curvature) {
    GLOBAL real *matrix = LBFGS_ARRAY(real, run.settings->matrix);
    const wide gamma = metric == LBFGS_GIVEN_DIAGONAL ? 1 : lbfgs_gamma(run, y, y, curvature);
    for (whole j = 0; j < run.size; j++) {
        EACH(i, run.size) {
            const whole at = j * run.size + i;
            if (metric == LBFGS_GIVEN_MATRIX) matrix[at] = LBFGS_TABLE(run.settings->initial)[at];
            else matrix[at] = i == j ? (real)(gamma * lbfgs_weight(run, metric, i)) : 0;
        }
    }
    run.state->has_matrix = true;
}

// The BFGS update (Nocedal and Wright, equation 6.17) of the block of the free variables. What ties them to
// the others is dropped, which keeps the whole positive definite.
DEVICE_FN void lbfgs_update_matrix(Lbfgs run, whole metric) {
    GLOBAL const real *s = lbfgs_s(run, 0), *y = lbfgs_y(run, 0), *hy = LBFGS_ARRAY(real, run.settings->spare);
    GLOBAL real *matrix = LBFGS_ARRAY(real, run.settings->matrix);
    LBFGS_SUM(curvature, i, lbfgs_free(run, i, (wide)s[i] * y[i]));
    if (!(curvature > REAL_TINY)) return;
    if (!run.state->has_matrix) lbfgs_start_matrix(run, metric, y, curvature);
    lbfgs_multiply(run, matrix, y);
    LBFGS_SUM(yhy, i, lbfgs_free(run, i, (wide)y[i] * hy[i]));
    const wide rho = 1 / curvature, outer = 1 + yhy * rho;
    for (whole j = 0; j < run.size; j++) {
        const wide sj = s[j], hyj = hy[j];
        const bool row_is_free = run.weights[j] > 0;
        GLOBAL real *row = matrix + j * run.size;
        EACH(i, run.size) {
            const wide change = rho * (outer * (sj * s[i]) - (sj * hy[i] + hyj * s[i]));
            if (row_is_free != (run.weights[i] > 0)) row[i] = 0;
            else if (row_is_free) row[i] = (real)(row[i] + change);
        }
    }
}

// Makes the trial's slot, which now holds s and y, the newest pair. Its curvature is in place.
DEVICE_FN void lbfgs_remember(Lbfgs run) {
    LbfgsState *state = run.state;
    state->newest = lbfgs_slot(run, -1);
    state->pairs = MIN(state->pairs + 1, state->depth);
    state->ungrammed++;
    if (BUILT(DENSE_BFGS) && run.settings->dense) {
        lbfgs_update_matrix(run, state->resume == LBFGS_CHOOSE ? state->metric : LBFGS_SCALED);
    }
    state->phase = state->resume;
}

DEVICE_FN void lbfgs_keep_pair(Lbfgs run, wide curvature, whole next) {
    if (LEADER) lbfgs_row(run, LBFGS_CURVATURE)[lbfgs_slot(run, -1)] = curvature;
    run.state->resume = next;
    run.state->phase = LBFGS_REMEMBER;
}

#endif
