// Before sm_80, a tile of several warps passes values through shared memory with only shuffles in between.
// nvcc -ptx -arch=compute_75 tile_reduce.cu
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

extern "C" __global__ void tile_reduce(int *out) {
  __shared__ cg::block_tile_memory<256> scratch;
  auto tile = cg::tiled_partition<128>(cg::this_thread_block(scratch));
  int sum = cg::reduce(tile, (int)threadIdx.x, cg::plus<int>());
  sum = cg::inclusive_scan(tile, sum);
  out[threadIdx.x] = cg::reduce(tile, sum, cg::greater<int>());
}
