# PINNacle's NS2d-C: a cavity with a parabolic lid, at Re = 100.
domain: {x: [0, 1], y: [0, 1]}
fields: [u, v, p]
equations:
  - u*u_x + v*u_y + p_x = 0.01*laplacian(u)
  - u*v_x + v*v_y + p_y = 0.01*laplacian(v)
  - u_x + v_y = 0
conditions:
  - u = 4*x*(1 - x) at y = 1
  - u = 0 at y = 0
  - u = 0 at x = 0
  - u = 0 at x = 1
  - v = 0 at boundary
  - p = 0 at x = 0 and y = 0
