// Keeps the large values, each at a place that an atomic counter hands out.
extern "C" __global__ void compaction(const float *x, float *kept, int *count) {
    float v = x[blockIdx.x * blockDim.x + threadIdx.x];
    if (v > 0.5f) kept[atomicAdd(count, 1)] = v;
}
