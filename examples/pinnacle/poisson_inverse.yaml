# PINNacle's PInv, repaired: the source has the signs that its true fields need. Only `a` is known on the boundary.
domain: {x: [0, 1], y: [0, 1]}
fields: [u]
unknown_fields:
  a: {coordinates: [x, y], guess: 1}
definitions:
  g: 1/(1 + x^2 + y^2 + (x - 1)^2 + (y - 1)^2)
  f: >-
    2*pi^2*g*sin(pi*x)*sin(pi*y)
    + 2*pi*g^2*((2*x - 1)*cos(pi*x)*sin(pi*y) + (2*y - 1)*sin(pi*x)*cos(pi*y))
equations: [-div(a*grad(u)) = f]
conditions: [a = g at boundary]
data: poisson_inverse.csv
