// Sums tiles that cp.async brings in, three stages ahead.
#include <cuda_pipeline.h>
extern "C" __global__ void async_sums(const float4 *input, float *sums, int tiles) {
    __shared__ float4 stage[4][256];
    float sum = 0;
    for (int i = 0; i < tiles + 3; i++) {
        if (i < tiles) __pipeline_memcpy_async(&stage[i % 4][threadIdx.x], input + (i * gridDim.x + blockIdx.x) * 256 + threadIdx.x, 16);
        __pipeline_commit();
        __pipeline_wait_prior(3);
        __syncthreads();
        if (i >= 3) {
            float4 v = stage[(i - 3) % 4][255 - threadIdx.x];
            sum += v.x + v.y + v.z + v.w;
        }
        __syncthreads();
    }
    sums[blockIdx.x * 256 + threadIdx.x] = sum;
}
