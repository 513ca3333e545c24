# PINNacle's NS2d-LT, a channel whose flow reverses, repaired: the outlet has a condition for each velocity.
domain: {x: [0, 2], y: [0, 1], t: [0, 5]}
fields: [u, v, p]
equations:
  - u_t + u*u_x + v*u_y + p_x = 0.01*laplacian(u)
  - v_t + u*v_x + v*v_y + p_y = 0.01*laplacian(v) - sin(pi*x)*sin(pi*y)*sin(pi*t)
  - u_x + v_y = 0
conditions:
  - u = 0 at t = 0
  - v = 0 at t = 0
  - u = sin(pi*y)*(sin(pi*t) + sin(3*pi*t) + sin(5*pi*t)) at x = 0
  - v = 0 at x = 0
  - u = 0 at y = 0
  - v = 0 at y = 0
  - u = 0 at y = 1
  - v = 0 at y = 1
  - 0.01*u_x = p at x = 2
  - v_x = 0 at x = 2
