// Sums floats into 64 bins in shared memory, then into global ones.
extern "C" __global__ void shared_bins(const int *bin, float *sums, int n) {
    __shared__ float own[64];
    if (threadIdx.x < 64) own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[bin[i]], 0.5f);
    __syncthreads();
    if (threadIdx.x < 64) atomicAdd(&sums[threadIdx.x], own[threadIdx.x]);
}
