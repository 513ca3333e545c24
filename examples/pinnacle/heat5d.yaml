# PINNacle's HNd, in the unit ball of five coordinates.
domain: {x1: [-1, 1], x2: [-1, 1], x3: [-1, 1], x4: [-1, 1], x5: [-1, 1], t: [0, 1]}
shapes:
  ball: {center: {x1: 0, x2: 0, x3: 0, x4: 0, x5: 0}, radius: 1}
geometry: ball
fields: [u]
definitions:
  r2: x1^2 + x2^2 + x3^2 + x4^2 + x5^2
  g: exp(r2/2 + t)
equations: [u_t = laplacian(u)/5 - r2*g/5]
conditions:
  - u = g at t = 0
  - diff(u, normal) = g at ball
exact: {u: g}
