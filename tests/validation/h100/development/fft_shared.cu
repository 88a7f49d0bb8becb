// A radix-2 transform of 512 complex numbers a block, in shared memory.
extern "C" __global__ void fft_shared(const float2 *input, float2 *output) {
    __shared__ float2 data[512];
    int t = threadIdx.x;
    for (int i = t; i < 512; i += 256) data[__brev(i) >> 23] = input[blockIdx.x * 512 + i];
    __syncthreads();
    for (int half = 1; half < 512; half *= 2) {
        int k = t & (half - 1), at = 2 * (t - k) + k;
        float s, c;
        __sincosf(-3.14159265f * k / half, &s, &c);
        float2 a = data[at], b = data[at + half], w = {b.x * c - b.y * s, b.x * s + b.y * c};
        data[at] = {a.x + w.x, a.y + w.y};
        data[at + half] = {a.x - w.x, a.y - w.y};
        __syncthreads();
    }
    for (int i = t; i < 512; i += 256) output[blockIdx.x * 512 + i] = data[i];
}
