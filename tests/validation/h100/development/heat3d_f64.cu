// A seven-point stencil in double precision; a thread walks up through 16 planes.
extern "C" __global__ void heat3d_f64(const double *input, double *output, int n) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, plane = n * n;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1) return;
    int at = (blockIdx.z * 16 + 1) * plane + y * n + x;
    double below = input[at - plane], here = input[at];
    for (int z = 0; z < 16; z++, at += plane) {
        double above = input[at + plane];
        output[at] = 0.4 * here + 0.1 * (below + above + input[at - 1] + input[at + 1] + input[at - n] + input[at + n]);
        below = here, here = above;
    }
}
