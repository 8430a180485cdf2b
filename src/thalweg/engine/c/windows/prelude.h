// Read before every source file that is built for Windows.
#ifndef THALWEG_WINDOWS_PRELUDE_H
#define THALWEG_WINDOWS_PRELUDE_H

#include <math.h>

// MinGW's own are calls, and would keep a loop from being vectorised.
#undef isfinite
#undef isinf
#undef isnan
#undef signbit
#define isfinite __builtin_isfinite
#define isinf __builtin_isinf
#define isnan __builtin_isnan
#define signbit __builtin_signbit

#endif
