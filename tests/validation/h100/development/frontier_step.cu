// One level of a breadth-first search: each vertex of the frontier claims its unvisited neighbours.
extern "C" __global__ void frontier_step(const int *degree, const int *edges, const int *level, int *claimed, int *count, int current) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (level[v] != current) return;
    for (int e = 0; e < degree[v]; e++) {
        int next = edges[v * 12 + e];
        if (level[next] > current && atomicExch(&claimed[next], 1) == 0) atomicAdd(count, 1);
    }
}
