// Stores words at random places of 16 MB.
extern "C" __global__ void scatter_random(const int *place, int *table) { table[place[blockIdx.x * blockDim.x + threadIdx.x]] = 1; }
