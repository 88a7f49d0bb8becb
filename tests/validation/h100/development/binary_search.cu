// Finds the place of each key in a sorted table of 4 MB.
extern "C" __global__ void binary_search(const unsigned *table, const unsigned *keys, int *places, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, low = 0, high = n;
    unsigned key = keys[i];
    while (low < high) {
        int middle = (low + high) / 2;
        if (table[middle] < key) low = middle + 1;
        else high = middle;
    }
    places[i] = low;
}
