// A kernel with several phases, of which one is hot.
#include <cuda_runtime.h>
__device__ __forceinline__ float warp_sum(float v) {
    for (int d = 16; d > 0; d /= 2) v += __shfl_down_sync(0xffffffffu, v, d);
    return v;
}
__device__ __forceinline__ float fetch(const float *table, const int *index, int i) {
    return table[index[i]];   // 日本語 <b> & "quotes"
}
template <int TILE, typename T>
__global__ void phases(const T *a, const int *index, T *out, int n, int steps) {
    __shared__ T tile[TILE];
    int t = threadIdx.x, g = blockIdx.x * blockDim.x + t;
    T acc = 0;
    for (int base = 0; base < n; base += TILE) {
        tile[t] = base + t < n ? a[base + t] : 0;
        __syncthreads();
        for (int k = 0; k < steps; k++) {
            T v = tile[(t + k) % TILE];
            if (v > 0.5f) acc += sinf(v);
            else if (v > 0.25f) acc -= powf(v, acc);
            else acc *= expf(v);
        }
        __syncthreads();
    }
    switch (g % 7) {
        case 0: acc = tanf(acc); break;
        case 1: acc = logf(acc + 2); break;
        case 2: acc = acc / (g + 1); break;
        case 3: acc = erff(acc); break;
        case 4: acc = cbrtf(acc); break;
        default: break;
    }
    for (int round = 0; round < 4; round++) {
        int at = g;
        for (int j = 0; j < steps * 8; j++) {
            acc += fetch(a, index, at % n);
            at = index[(at * 33 + j) % n];
            if (acc > 1e30f) break;
        }
        acc = warp_sum(acc);
    }
    if (t % 32 == 0) out[g / 32] = acc;
}
template __global__ void phases<128, float>(const float *, const int *, float *, int, int);
