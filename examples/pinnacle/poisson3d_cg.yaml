# PINNacle's Poisson3d-CG, repaired: it has the four holes of that benchmark's code, whose reference has two.
domain: {x: [0, 1], y: [0, 1], z: [0, 1]}
shapes:
  hole1: {center: {x: 0.4, y: 0.3, z: 0.6}, radius: 0.2}
  hole2: {center: {x: 0.6, y: 0.7, z: 0.6}, radius: 0.2}
  hole3: {center: {x: 0.2, y: 0.8, z: 0.7}, radius: 0.1}
  hole4: {center: {x: 0.6, y: 0.2, z: 0.3}, radius: 0.1}
geometry: domain - (hole1 + hole2 + hole3 + hole4)
fields: [u]
definitions:
  a: sin(pi*x)
  b: sin(10*pi*y)
  c: sin(5*pi*z)
  r2: x^2 + y^2 + z^2
  k: 8 + 2*step(z - 0.5)
equations: [-laplacian(u) + k^2*u = 20*exp(a + b + c)*(r2 - 1)/(r2 + 1) + 100*a*b*c]
conditions:
  - diff(u, normal) = 0 at boundary
