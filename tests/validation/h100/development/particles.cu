// Moves particles that are stored as structures of seven floats.
struct Particle { float position[3], velocity[3], mass; };
extern "C" __global__ void particles(Particle *all, float dt) {
    Particle &p = all[blockIdx.x * blockDim.x + threadIdx.x];
    p.velocity[2] -= dt / (1 + p.mass);
    for (int d = 0; d < 3; d++) p.position[d] += dt * p.velocity[d];
}
