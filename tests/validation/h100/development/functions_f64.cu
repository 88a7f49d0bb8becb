// The library's exp, log and sin in double precision.
extern "C" __global__ void functions_f64(const double *x, double *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double v = x[i];
    for (int k = 0; k < 4; k++) v = exp(-v) + log(1 + v * v) / (2 + sin(v));
    y[i] = v;
}
