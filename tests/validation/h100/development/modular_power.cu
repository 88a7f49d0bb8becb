// Powers modulo a number, with 64-bit remainders.
extern "C" __global__ void modular_power(unsigned *out, unsigned exponent, unsigned long long modulus) {
    unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x, base = i * 40503 + 2, result = 1;
    for (; exponent; exponent /= 2, base = base * base % modulus)
        if (exponent & 1) result = result * base % modulus;
    out[i] = result;
}
