# PINNacle's Heat2d-MS: diffusivities that differ by a factor of 250,000.
domain: {x: [0, 1], y: [0, 1], t: [0, 5]}
fields: [u]
equations: [u_t = u_xx/(500*pi)^2 + u_yy/pi^2]
conditions: [u = sin(20*pi*x)*sin(pi*y) at t = 0, u = 0 at boundary]
exact: {u: sin(20*pi*x)*sin(pi*y)*exp(-1.0016*t)}
