# PINNacle's Burgers1d-C: a shock forms at x = 0.
domain: {x: [-1, 1], t: [0, 1]}
fields: [u]
equations: [u_t + u*u_x = 0.01/pi*u_xx]
conditions: [u = -sin(pi*x) at t = 0, u = 0 at boundary]
