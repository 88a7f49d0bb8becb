// Ranks keys by each of eight digits with votes and matches.
extern "C" __global__ void radix_rank(const unsigned *keys, unsigned *ranks) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, key = keys[i], below = (1u << threadIdx.x % 32) - 1, rank = 0;
    for (int shift = 0; shift < 32; shift += 4) {
        unsigned digit = key >> shift & 15;
        rank += __popc(__match_any_sync(~0u, digit) & below) + __popc(__ballot_sync(~0u, digit < 8)) + __reduce_max_sync(~0u, digit);
    }
    ranks[i] = rank;
}
