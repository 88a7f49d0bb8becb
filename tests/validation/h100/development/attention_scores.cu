// The products of queries and keys of 64 halves, on tensor cores, through tiles in shared memory.
#include <mma.h>
using namespace nvcuda::wmma;
extern "C" __global__ void attention_scores(const half *queries, const half *keys, float *scores, int n) {
    __shared__ __align__(16) half q[64][72], k[64][72];
    for (int i = threadIdx.x; i < 512; i += 128) {
        *(uint4 *)&q[i / 8][i % 8 * 8] = ((const uint4 *)queries)[blockIdx.y * 512 + i];
        *(uint4 *)&k[i / 8][i % 8 * 8] = ((const uint4 *)keys)[blockIdx.x * 512 + i];
    }
    __syncthreads();
    int row = threadIdx.x / 32 * 16;
    for (int column = 0; column < 64; column += 16) {
        fragment<matrix_a, 16, 16, 16, half, row_major> a;
        fragment<matrix_b, 16, 16, 16, half, col_major> b;
        fragment<accumulator, 16, 16, 16, float> c;
        fill_fragment(c, 0);
        for (int d = 0; d < 64; d += 16) {
            load_matrix_sync(a, &q[row][d], 72);
            load_matrix_sync(b, &k[column][d], 72);
            mma_sync(c, a, b, c);
        }
        for (int i = 0; i < c.num_elements; i++) c.x[i] *= 0.125f;
        store_matrix_sync(scores + (blockIdx.y * 64 + row) * n + blockIdx.x * 64 + column, c, n, mem_row_major);
    }
}
