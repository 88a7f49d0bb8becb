// A dot product in double precision, finished with shuffles and an atomic.
extern "C" __global__ void dot_f64(const double *x, const double *y, double *result, int n) {
    double sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i] * y[i];
    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) atomicAdd(result, sum);
}
