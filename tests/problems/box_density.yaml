# A discontinuous start, carried into an absorbing wall.
kind: fokker_planck
space: [0, 5]
time: [1, 3]
diffusion: 0.05
drift: 1.2
initial: step(x - 1) * step(2.2 - x)
