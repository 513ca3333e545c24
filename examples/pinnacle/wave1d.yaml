# PINNacle's Wave1d-C: two modes of a string.
domain: {x: [0, 1], t: [0, 1]}
fields: [u]
equations: [u_tt = 4*u_xx]
conditions: [u = sin(pi*x) + 0.5*sin(4*pi*x) at t = 0, u_t = 0 at t = 0, u = 0 at boundary]
exact: {u: sin(pi*x)*cos(2*pi*t) + 0.5*sin(4*pi*x)*cos(8*pi*t)}
