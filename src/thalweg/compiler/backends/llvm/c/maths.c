// The C library's transcendental functions on one register of reals, for compiled costs to call.
// It is built once for each dtype and instruction set, and needs -ffp-contract=off.
//
// There are no tables, since reading one costs a load for each lane. Lanes that are rare in a cost (a huge angle, a
// subnormal number, an overflow, an argument outside the domain) are left to the C library.

#include "error_function.h"
#include "exponential.h"
#include "logarithm.h"
#include "power.h"
#include "trigonometric.h"
