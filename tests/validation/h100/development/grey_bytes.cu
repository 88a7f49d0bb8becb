// Turns pixels of three bytes into one.
extern "C" __global__ void grey_bytes(const unsigned char *rgb, unsigned char *grey) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    grey[i] = 0.299f * rgb[3 * i] + 0.587f * rgb[3 * i + 1] + 0.114f * rgb[3 * i + 2];
}
