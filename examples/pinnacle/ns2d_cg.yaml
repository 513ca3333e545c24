# PINNacle's NS2d-CG, a backward-facing step, repaired: the outlet has a condition for each velocity.
domain: {x: [0, 4], y: [0, 2]}
shapes:
  block: {box: {x: [0, 2], y: [1, 2]}}
geometry: domain - block
fields: [u, v, p]
equations:
  - u*u_x + v*u_y + p_x = 0.01*laplacian(u)
  - u*v_x + v*v_y + p_y = 0.01*laplacian(v)
  - u_x + v_y = 0
conditions:
  - u = 4*y*(1 - y) at x = 0
  - v = 0 at x = 0
  - u = 0 at y = 0
  - v = 0 at y = 0
  - u = 0 at y = 2
  - v = 0 at y = 2
  - u = 0 at block
  - v = 0 at block
  - 0.01*u_x = p at x = 4
  - v_x = 0 at x = 4
