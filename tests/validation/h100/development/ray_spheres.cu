// Shades the nearest of 32 spheres along each pixel's ray, through a function that is not inlined.
__device__ __noinline__ float hit(float4 s, float x, float y, float z) {
    float b = s.x * x + s.y * y + (s.z + 1) * z, d = b * b - s.x * s.x - s.y * s.y - (s.z + 1) * (s.z + 1) + 0.02f * s.w;
    return d < 0 ? 1e9f : b - sqrtf(d);
}
extern "C" __global__ void ray_spheres(const float4 *spheres, float *image, int count) {
    int px = blockIdx.x * 16 + threadIdx.x, py = blockIdx.y * 16 + threadIdx.y;
    float x = px / 256.f, y = py / 256.f, z = rsqrtf(x * x + y * y + 1), nearest = 1e9f;
    for (int i = 0; i < count; i++) nearest = fminf(nearest, hit(spheres[i], x * z, y * z, z));
    image[py * 256 + px] = nearest < 1e9f ? powf(nearest, -2.2f) : 0;
}
