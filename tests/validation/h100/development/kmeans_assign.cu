// Gives each point of 16 coordinates the nearest of 24 centres, which are kept in shared memory.
extern "C" __global__ void kmeans_assign(const float *points, const float *centres, int *nearest, int n) {
    __shared__ float tile[24 * 16];
    for (int i = threadIdx.x; i < 24 * 16; i += blockDim.x) tile[i] = centres[i];
    __syncthreads();
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    if (p >= n) return;
    float own[16], least = 1e30f;
    for (int d = 0; d < 16; d++) own[d] = points[d * n + p];
    int best = 0;
    for (int c = 0; c < 24; c++) {
        float sum = 0;
        for (int d = 0; d < 16; d++) sum += (own[d] - tile[c * 16 + d]) * (own[d] - tile[c * 16 + d]);
        if (sum < least) least = sum, best = c;
    }
    nearest[p] = best;
}
