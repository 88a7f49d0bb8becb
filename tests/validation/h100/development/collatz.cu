// Counts the steps of each number's Collatz sequence; lanes leave the loop at different times.
extern "C" __global__ void collatz(int *steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    for (unsigned long long n = i + 1; n != 1; count++) n = n & 1 ? 3 * n + 1 : n / 2;
    steps[i] = count;
}
