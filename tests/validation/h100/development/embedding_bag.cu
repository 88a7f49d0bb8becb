// Sums eight random rows of 512 bytes from a table of 32 MB, a warp to a bag.
extern "C" __global__ void embedding_bag(const float4 *table, const int *rows, float4 *sums) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 sum = {};
    for (int k = 0; k < 8; k++) {
        float4 v = table[rows[i / 32 * 8 + k] * 32 + i % 32];
        sum = {sum.x + v.x, sum.y + v.y, sum.z + v.z, sum.w + v.w};
    }
    sums[i] = sum;
}
