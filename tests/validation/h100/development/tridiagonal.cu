// The Thomas algorithm, a system to a thread, on a grid of four blocks.
extern "C" __global__ void tridiagonal(const float *lower, float *diagonal, float *right, int n, int systems) {
    int s = blockIdx.x * blockDim.x + threadIdx.x;
    for (int i = 1; i < n; i++) {
        float w = lower[i * systems + s] / (4 + diagonal[(i - 1) * systems + s]);
        diagonal[i * systems + s] -= w;
        right[i * systems + s] -= w * right[(i - 1) * systems + s];
    }
}
