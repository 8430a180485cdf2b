// Schaffer's function N.4. Its minimum is 0.292579, at (0, +-1.253132) and (+-1.253132, 0).
__kernel void eval(__constant double *population, __global double *costs, unsigned num_pop, unsigned num_attr,
                   __constant char *data, __local char *scratch) {
    const size_t n = get_global_id(0);
    const double x = population[n * num_attr], y = population[n * num_attr + 1];
    const double ripple = cos(sin(fabs(x * x - y * y)));
    const double damping = 1 + 0.001 * (x * x + y * y);
    costs[n] = 0.5 + (ripple * ripple - 0.5) / (damping * damping);
}
