// Each lane runs its own bytecode, so that a switch splits the warp at every step.
extern "C" __global__ void interpreter(const unsigned char *code, float *out, int steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float a = 1, b = i;
    for (int s = 0; s < steps; s++) switch (code[s * 32 + i % 1024]) {
        case 0: a = sqrtf(fabsf(a) + 1); break;
        case 1: b = b / (2 + a * a); break;
        case 2: for (int k = 0; k < (s & 3); k++) a = a * 0.5f + b; break;
        case 3: a = __sinf(b) + __cosf(a); break;
        case 4: b = logf(1 + b * b); break;
        default: a += 1;
    }
    out[i] = a + b;
}
