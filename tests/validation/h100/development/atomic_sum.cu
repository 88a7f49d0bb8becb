// Every thread adds a float to one address.
extern "C" __global__ void atomic_sum(const float *x, float *sum) { atomicAdd(sum, x[blockIdx.x * blockDim.x + threadIdx.x]); }
