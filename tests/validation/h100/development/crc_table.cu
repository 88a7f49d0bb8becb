// A checksum of 128 bytes a thread, through a table in shared memory whose banks conflict at random.
extern "C" __global__ void crc_table(const unsigned *table, const unsigned *data, unsigned *out, int n, int words) {
    __shared__ unsigned own[256];
    own[threadIdx.x] = table[threadIdx.x];
    __syncthreads();
    unsigned i = blockIdx.x * 256 + threadIdx.x, crc = ~0u;
    for (int k = 0; k < words; k++) {
        crc ^= data[k * n + i];
        for (int b = 0; b < 4; b++) crc = own[crc & 255] ^ crc >> 8;
    }
    out[i] = crc;
}
