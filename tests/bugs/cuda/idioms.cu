// Synchronisation as CUDA programs write it. Each kernel has one bug, unless `fixed`.
// nvcc -ptx -lineinfo -arch=compute_80 idioms.cu
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_pipeline.h>
#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;
#define KERNEL(name) extern "C" __global__ void name(int *data, int *out, int fixed)

KERNEL(last_block) {
  __shared__ bool is_last;
  data[4 + blockIdx.x * 64 + threadIdx.x] = threadIdx.x;
  if (fixed) __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(data, 1) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
  __threadfence();
  out[threadIdx.x] = data[4 + threadIdx.x] + data[68 + threadIdx.x];
  if (threadIdx.x == 0) data[0] = 0;
}

KERNEL(spin_lock) {
  while (atomicCAS(data, 0, 1) != 0) {}
  __threadfence();
  out[0] += 1;
  out[1] += threadIdx.x;
  if (fixed) __threadfence();
  atomicExch(data, 0);
}

KERNEL(atomic_flag) {
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(data[0]);
  if (blockIdx.x == 1) {
    data[4 + threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x == 0) flag.store(1, cuda::memory_order_release);
  } else {
    while (flag.load(cuda::memory_order_relaxed) == 0) {}
    if (fixed) cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);
    out[threadIdx.x] = data[67 - threadIdx.x];
  }
}

KERNEL(cas_loop) {
  int old = *data, assumed;
  do {
    assumed = old;
    old = atomicCAS(data, assumed, assumed * 3 + 1);
  } while (old != assumed);
  out[blockIdx.x * 64 + threadIdx.x] = old;
  if (!fixed) out[128 + blockIdx.x * 64 + threadIdx.x] = *(data + fixed);
}

KERNEL(barrier_copy) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ alignas(16) int tile[64];
  if (threadIdx.x == 0) init(&barrier, 64);
  __syncthreads();
  cuda::memcpy_async(cg::this_thread_block(), tile, data, cuda::aligned_size_t<16>(256), barrier);
  auto token = barrier.arrive();
  if (fixed) barrier.wait(cuda::std::move(token));
  out[blockIdx.x * 64 + threadIdx.x] = tile[63 - threadIdx.x];
}

KERNEL(double_buffer) {
  __shared__ int a[2][64], b[2][64];
  int t = threadIdx.x, sum = 0;
  __pipeline_memcpy_async(&a[0][t], &data[t], 4);
  __pipeline_memcpy_async(&b[0][t], &data[64 + t], 4);
  __pipeline_commit();
  for (int i = 0; i < 3; i++) {
    if (fixed) __pipeline_wait_prior(0);
    __syncthreads();
    __pipeline_memcpy_async(&a[~i & 1][t], &data[t], 4);
    __pipeline_memcpy_async(&b[~i & 1][t], &data[64 + t], 4);
    __pipeline_commit();
    sum += a[i & 1][63 - t];
    sum += b[i & 1][63 - t];
  }
  out[blockIdx.x * 64 + t] = sum;
}

__device__ __forceinline__ int add(int *part, int to, int from) { return part[to] += part[from]; }

KERNEL(tree_sum) {
  __shared__ int part[64];
  int t = threadIdx.x;
  part[t] = data[t];
  __syncthreads();
  for (int step = 32; step > 0; step /= 2) {
    if (t < step) add(part, t, t + step);
    if (fixed) __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = part[0];
}
