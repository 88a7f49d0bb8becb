// A matrix times a vector, a warp to a row.
extern "C" __global__ void gemv_rows(const float *a, const float *x, float *y, int n) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    float sum = 0;
    for (int j = threadIdx.x % 32; j < n; j += 32) sum += a[row * n + j] * x[j];
    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) y[row] = sum;
}
