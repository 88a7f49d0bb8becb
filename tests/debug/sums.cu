// sums.ptx is `nvcc -G -ptx -arch=compute_90 sums.cu`.
struct Scale { int n; float by; };
__device__ int calls;
__device__ __forceinline__ float get(const float* p, int i) { return p[i]; }
namespace ns {
__device__ __noinline__ void scale(float& v, Scale s) {
  v *= s.by;
  calls = s.n;
}
}
__global__ void rowsum(const float* in, float* out, int cols) {
  __shared__ float part[4];
  int t = threadIdx.x;
  float acc = 0;
  for (int c = t; c < cols; c += blockDim.x)
    acc += get(in, blockIdx.x * cols + c);
  part[t] = acc;
  __syncthreads();
  bool first = t == 0;
  if (first) {
    Scale s = {1, 0.5f};
    float sum = part[0] + part[1] + part[2] + part[3];
    ns::scale(sum, s);
    out[blockIdx.x] = sum;
  }
}
