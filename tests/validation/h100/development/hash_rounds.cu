// 128 rounds of a SHA-2 style hash, unrolled into about 40 KB of code.
__device__ unsigned turn(unsigned x, int n) { return __funnelshift_r(x, x, n); }
extern "C" __global__ void hash_rounds(const unsigned *input, unsigned *output, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned w[16], s[8];
    for (int k = 0; k < 16; k++) w[k] = input[k * n + i];
    for (int k = 0; k < 8; k++) s[k] = 0x6a09e667u * (k + 1);
#pragma unroll
    for (int r = 0; r < 128; r++) {
        unsigned p = w[(r + 1) % 16], q = w[(r + 14) % 16];
        if (r >= 16) w[r % 16] += (turn(p, 7) ^ turn(p, 18) ^ p >> 3) + w[(r + 9) % 16] + (turn(q, 17) ^ turn(q, 19) ^ q >> 10);
        unsigned t = s[7] + (turn(s[4], 6) ^ turn(s[4], 11) ^ turn(s[4], 25)) + (s[4] & s[5] ^ ~s[4] & s[6]) + 0x428a2f98u * (r + 1) + w[r % 16];
        unsigned u = (turn(s[0], 2) ^ turn(s[0], 13) ^ turn(s[0], 22)) + (s[0] & s[1] ^ s[0] & s[2] ^ s[1] & s[2]);
        for (int k = 7; k > 0; k--) s[k] = s[k - 1];
        s[4] += t, s[0] = t + u;
    }
    for (int k = 0; k < 8; k++) output[k * n + i] = s[k];
}
