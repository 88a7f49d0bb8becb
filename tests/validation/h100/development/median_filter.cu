// The median of each 3 by 3 neighbourhood of an image of bytes.
extern "C" __global__ void median_filter(const unsigned char *input, unsigned char *output, int width, int height) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, v[9];
    for (int i = 0; i < 9; i++)
        v[i] = input[min(max(y + i / 3 - 1, 0), height - 1) * width + min(max(x + i % 3 - 1, 0), width - 1)];
    for (int i = 0; i < 5; i++)
        for (int j = i + 1; j < 9; j++) {
            int low = min(v[i], v[j]);
            v[j] = max(v[i], v[j]), v[i] = low;
        }
    output[y * width + x] = v[4];
}
