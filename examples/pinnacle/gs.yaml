# PINNacle's GS: the Gray-Scott reaction. It is periodic here, as its reference is.
domain: {x: [-1, 1], y: [-1, 1], t: [0, 200]}
periodic: [x, y]
fields: [u, v]
equations:
  - u_t = 1e-5*laplacian(u) + 0.04*(1 - u) - u*v^2
  - v_t = 5e-6*laplacian(v) - 0.1*v + u*v^2
conditions:
  - u = 1 - exp(-80*((x + 0.05)^2 + (y + 0.02)^2)) at t = 0
  - v = exp(-80*((x - 0.05)^2 + (y - 0.02)^2)) at t = 0
