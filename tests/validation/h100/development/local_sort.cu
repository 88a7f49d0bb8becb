// An insertion sort of 24 values a thread, in local memory.
extern "C" __global__ void local_sort(const int *input, int *output, int n, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, own[32];
    for (int k = 0; k < count; k++) {
        int v = input[k * n + i], j = k;
        for (; j > 0 && own[j - 1] > v; j--) own[j] = own[j - 1];
        own[j] = v;
    }
    for (int k = 0; k < count; k++) output[k * n + i] = own[k];
}
