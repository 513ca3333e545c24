# A drift with no exact solution.
kind: fokker_planck
space: [-3, 3]
time: [0, 4]
diffusion: 0.15 * (1 + 0.3*x^2)
drift: x - x^3 + 0.3*sin(2*t)
initial: exp(-(x - 0.3)^2 / 0.005) / sqrt(0.005*pi)
