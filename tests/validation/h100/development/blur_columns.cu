// A filter of 17 taps down the columns of an image, through a tile in shared memory.
extern "C" __global__ void blur_columns(const float *input, const float *taps, float *output, int n) {
    __shared__ float tile[80][32];
    int x = blockIdx.x * 32 + threadIdx.x, top = blockIdx.y * 64;
    for (int r = threadIdx.y; r < 80; r += 8) tile[r][threadIdx.x] = input[min(max(top + r - 8, 0), n - 1) * n + x];
    __syncthreads();
    for (int r = threadIdx.y; r < 64; r += 8) {
        float sum = 0;
        for (int k = 0; k < 17; k++) sum += taps[k] * tile[r + k][threadIdx.x];
        output[(top + r) * n + x] = sum;
    }
}
