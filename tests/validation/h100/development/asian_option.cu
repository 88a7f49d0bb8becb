// Monte Carlo pricing: a path of 48 normal steps a thread.
extern "C" __global__ void asian_option(float *payoff, int steps, float drift, float volatility) {
    unsigned path = blockIdx.x * blockDim.x + threadIdx.x, state = path * 2654435761u + 1;
    float price = 100, sum = 0;
    for (int i = 0; i < steps; i++) {
        state ^= state << 13, state ^= state >> 17, state ^= state << 5;
        float u = ((state >> 8) + 1) * 0x1p-24f, v = (state * 69069u >> 8) * 0x1p-24f;
        price *= expf(drift + volatility * sqrtf(-2 * logf(u)) * cospif(2 * v));
        sum += price;
    }
    payoff[path] = fmaxf(sum / steps - 100, 0);
}
