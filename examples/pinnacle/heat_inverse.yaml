# PINNacle's HInv. `u` has no initial or boundary values.
domain: {x: [-1, 1], y: [-1, 1], t: [0, 1]}
fields: [u]
unknown_fields:
  a: {coordinates: [x, y], guess: 1}
definitions:
  S: sin(pi*x)*sin(pi*y)
  f: >-
    exp(-t)*((4*pi^2 - 1)*S + pi^2*(2*S^2 - cos(pi*x)^2*sin(pi*y)^2 - sin(pi*x)^2*cos(pi*y)^2))
equations: [u_t - div(a*grad(u)) = f]
conditions: [a = 2 at boundary]
data: heat_inverse.csv
