// A product of halves on tensor cores, with two stages of cp.async.
#include <cuda_pipeline.h>
#include <mma.h>
using namespace nvcuda::wmma;
extern "C" __global__ void wmma_pipelined(const half *a, const half *b, float *c, int n) {
    __shared__ __align__(16) half left[2][64][40], right[2][64][40];
    int warp = threadIdx.x / 32, row = warp / 2 * 32, column = warp % 2 * 32;
    auto fetch = [&](int k) {
        for (int i = threadIdx.x; i < 256; i += 128) {
            __pipeline_memcpy_async(&left[k / 32 & 1][i / 4][i % 4 * 8], a + (blockIdx.y * 64 + i / 4) * n + k + i % 4 * 8, 16);
            __pipeline_memcpy_async(&right[k / 32 & 1][i / 4][i % 4 * 8], b + (blockIdx.x * 64 + i / 4) * n + k + i % 4 * 8, 16);
        }
    };
    fragment<accumulator, 16, 16, 16, float> sum[4];
    for (auto &each : sum) fill_fragment(each, 0);
    fetch(0);
    __pipeline_commit();
    for (int k = 0; k < n; k += 32) {
        if (k + 32 < n) fetch(k + 32);
        __pipeline_commit();
        __pipeline_wait_prior(1);
        __syncthreads();
        for (int d = 0; d < 32; d += 16) {
            fragment<matrix_a, 16, 16, 16, half, row_major> x[2];
            fragment<matrix_b, 16, 16, 16, half, col_major> y[2];
            for (int i = 0; i < 2; i++) {
                load_matrix_sync(x[i], &left[k / 32 & 1][row + 16 * i][d], 40);
                load_matrix_sync(y[i], &right[k / 32 & 1][column + 16 * i][d], 40);
            }
            for (int i = 0; i < 4; i++) mma_sync(sum[i], x[i / 2], y[i % 2], sum[i]);
        }
        __syncthreads();
    }
    for (int i = 0; i < 4; i++)
        store_matrix_sync(c + (blockIdx.y * 64 + row + i / 2 * 16) * n + blockIdx.x * 64 + column + i % 2 * 16, sum[i], n, mem_row_major);
}
