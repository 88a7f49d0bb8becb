// Each lane reads its own entries of a table in constant memory.
__constant__ float table[256];
extern "C" __global__ void constant_lookup(const unsigned *keys, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned key = keys[i];
    out[i] = table[key & 255] + table[key >> 8 & 255] + table[key >> 16 & 15] + table[key >> 24 & 3];
}
