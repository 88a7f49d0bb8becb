// One step of Floyd and Warshall's algorithm.
extern "C" __global__ void shortest_paths(int *distance, int n, int k) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    int through = distance[y * n + k] + distance[k * n + x];
    if (through < distance[y * n + x]) distance[y * n + x] = through;
}
