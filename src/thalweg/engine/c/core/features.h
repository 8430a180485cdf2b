// Parts of the steppers that many solves never reach. A device's build leaves those out: LEFT_OUT has a bit for each,
// which runners/kernels.py sets from the solve's settings. The host's build has them all.
#ifndef THALWEG_CORE_FEATURES_H
#define THALWEG_CORE_FEATURES_H

typedef enum {
    FEATURE_CONSTRAINTS,
    FEATURE_CLASSIC,       // The classic strategies of differential evolution.
    FEATURE_ADAPTIVE,      // SHADE and CMA-ES.
    FEATURE_LM_POLISH,     // Levenberg-Marquardt within a search.
    FEATURE_GRID,          // The remembered costs of a search of integers.
    FEATURE_GLOBAL_FIT,
    FEATURE_DIFFERENCES,   // For the gradients of L-BFGS.
    FEATURE_DENSE_BFGS,
    FEATURE_LONG_VECTORS,  // The Gram matrix of the pairs of L-BFGS.
} Feature;

#ifndef LEFT_OUT
#define LEFT_OUT 0
#endif

#define BUILT(feature) (!(LEFT_OUT >> FEATURE_##feature & 1))

#endif
