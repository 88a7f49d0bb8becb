// Normalises rows of 1,024 halves, a warp to a row.
#include <cuda_fp16.h>
extern "C" __global__ void layer_norm(const __half2 *input, const __half2 *gain, __half2 *output) {
    int lane = threadIdx.x % 32, row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    float2 own[16];
    float sum = 0, squares = 0;
    for (int i = 0; i < 16; i++) {
        own[i] = __half22float2(input[row * 512 + i * 32 + lane]);
        sum += own[i].x + own[i].y;
        squares += own[i].x * own[i].x + own[i].y * own[i].y;
    }
    for (int step = 16; step; step /= 2) {
        sum += __shfl_xor_sync(~0u, sum, step);
        squares += __shfl_xor_sync(~0u, squares, step);
    }
    float mean = sum / 1024, scale = rsqrtf(squares / 1024 - mean * mean + 1e-5f);
    for (int i = 0; i < 16; i++) {
        __half2 normal = __floats2half2_rn((own[i].x - mean) * scale, (own[i].y - mean) * scale);
        output[row * 512 + i * 32 + lane] = __hmul2(normal, gain[i * 32 + lane]);
    }
}
