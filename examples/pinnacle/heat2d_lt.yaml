# PINNacle's Heat2d-LT: a nonlinear source over a long time.
domain: {x: [0, 1], y: [0, 1], t: [0, 100]}
fields: [u]
equations:
  - u_t = 0.001*laplacian(u) + 5*sin(u^2)*(1 + 2*sin(pi*t/4))*sin(4*pi*x)*sin(2*pi*y)
conditions: [u = sin(4*pi*x)*sin(3*pi*y) at t = 0, u = 0 at boundary]
