// The potential on a grid from 512 charges in constant memory.
__constant__ float4 charges[512];
extern "C" __global__ void coulomb(float *potential, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = 1 + i % 128, y = i / 128, sum = 0;
    for (int k = 0; k < count; k++) {
        float4 c = charges[k];
        sum += c.w * rsqrtf((x - c.x) * (x - c.x) + (y - c.y) * (y - c.y) + c.z);
    }
    potential[i] = sum;
}
