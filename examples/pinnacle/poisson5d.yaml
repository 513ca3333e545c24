# PINNacle's PNd, in five coordinates.
domain: {x1: [0, 1], x2: [0, 1], x3: [0, 1], x4: [0, 1], x5: [0, 1]}
fields: [u]
definitions:
  g: sin(pi*x1/2) + sin(pi*x2/2) + sin(pi*x3/2) + sin(pi*x4/2) + sin(pi*x5/2)
equations: [-laplacian(u) = pi^2/4*g]
conditions: [u = g at boundary]
exact: {u: g}
