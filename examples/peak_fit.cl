// The squared error of a peak on a background. A work-group takes one member: its lanes share the samples,
// and add their sums in local memory. The group's size must be a power of two.
typedef struct {
    double x, y;
} Sample;

typedef struct {
    long count;
    Sample samples[];
} Spectrum;

__kernel void eval(__constant double *population, __global double *costs, unsigned num_pop, unsigned num_attr,
                   __constant Spectrum *data, __local double *sums) {
    const size_t member = get_group_id(0), lane = get_local_id(0), lanes = get_local_size(0);
    __constant double *p = population + member * num_attr;
    const double height = p[0], centre = p[1], width = p[2], background = p[3];

    double sum = 0;
    for (size_t i = lane; i < data->count; i += lanes) {
        const double distance = (data->samples[i].x - centre) / width;
        const double error = height / (1 + distance * distance) + background - data->samples[i].y;
        sum += error * error;
    }
    sums[lane] = sum;
    for (size_t stride = lanes / 2; stride > 0; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < stride) sums[lane] += sums[lane + stride];
    }
    if (lane == 0) costs[member] = sums[0];
}
