// The kernel that shows whether a device works.
#include "team.h"

KERNEL thalweg_probe(GLOBAL real *numbers, whole factor) { numbers[TEAM_INDEX] *= (real)factor; }
