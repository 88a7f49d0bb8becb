// An activation function on pairs of halves.
#include <cuda_fp16.h>
extern "C" __global__ void gelu_half(const __half2 *x, __half2 *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    __half2 v = x[i], one = __float2half2_rn(1);
    __half2 inner = v * __hfma2(v * v, __float2half2_rn(-0.0714f), __float2half2_rn(-1.596f));
    y[i] = v * h2rcp(one + h2exp(inner));
}
