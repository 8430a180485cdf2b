// Keeps every loop that follows from being unrolled. A stepper has hundreds, and most are short. Unrolled, they take
// four times as long to build, and so many registers that some spill.
#define for _Pragma("unroll 1") for
