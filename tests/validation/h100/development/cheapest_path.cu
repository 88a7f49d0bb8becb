// Dynamic programming down 24 rows of costs; a block keeps its strip of the running totals in shared memory.
extern "C" __global__ void cheapest_path(const int *cost, int *totals, int columns, int rows) {
    __shared__ int strip[2][256];
    int t = threadIdx.x, x = blockIdx.x * 256 + t;
    strip[0][t] = cost[x];
    __syncthreads();
    for (int row = 1; row < rows; row++) {
        const int *above = strip[(row - 1) & 1];
        int least = min(above[t], min(above[max(t - 1, 0)], above[min(t + 1, 255)]));
        strip[row & 1][t] = least + cost[row * columns + x];
        __syncthreads();
    }
    totals[x] = strip[(rows - 1) & 1][t];
}
