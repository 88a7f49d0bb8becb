// A product of halves on tensor cores, with fragments loaded from global memory.
#include <mma.h>
using namespace nvcuda::wmma;
extern "C" __global__ void wmma_global(const half *a, const half *b, float *c, int n) {
    int row = (blockIdx.y * 4 + threadIdx.x / 32) * 16, column = blockIdx.x * 16;
    fragment<matrix_a, 16, 16, 16, half, row_major> x;
    fragment<matrix_b, 16, 16, 16, half, col_major> y;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    for (int k = 0; k < n; k += 16) {
        load_matrix_sync(x, a + row * n + k, n);
        load_matrix_sync(y, b + column * n + k, n);
        mma_sync(sum, x, y, sum);
    }
    store_matrix_sync(c + row * n + column, sum, n, mem_row_major);
}
