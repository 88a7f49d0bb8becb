// Scales a vector with blocks of one warp.
extern "C" __global__ void small_blocks(float *x) { x[blockIdx.x * 32 + threadIdx.x] *= 2; }
