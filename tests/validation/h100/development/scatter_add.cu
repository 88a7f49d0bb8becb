// Adds floats at random places of a table of 1 MB.
extern "C" __global__ void scatter_add(const int *place, const float *x, float *table) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&table[place[i]], x[i]);
}
