// Scores a 32 by 32 sequence alignment in shared memory, one diagonal at a time.
extern "C" __global__ void alignment(const int *match, int *result) {
    __shared__ int score[33][33], own[32][32];
    int t = threadIdx.x;
    for (int r = 0; r < 32; r++) own[r][t] = match[(blockIdx.x * 32 + r) * 32 + t];
    score[0][t + 1] = score[t + 1][0] = -t - 1, score[0][0] = 0;
    __syncthreads();
    for (int d = 0; d < 63; d++) {
        int r = d - t;
        if (r >= 0 && r < 32) score[r + 1][t + 1] = max(score[r][t] + own[r][t], max(score[r][t + 1], score[r + 1][t]) - 1);
        __syncthreads();
    }
    result[blockIdx.x * 32 + t] = score[32][t + 1];
}
