# PINNacle's Poisson2d-CG: a linear Poisson-Boltzmann equation around four unequal holes.
domain: {x: [-1, 1], y: [-1, 1]}
shapes:
  hole1: {center: {x: 0.5, y: 0.5}, radius: 0.2}
  hole2: {center: {x: 0.4, y: -0.4}, radius: 0.4}
  hole3: {center: {x: -0.2, y: -0.7}, radius: 0.1}
  hole4: {center: {x: -0.6, y: 0.5}, radius: 0.3}
  holes: hole1 + hole2 + hole3 + hole4
geometry: domain - holes
fields: [u]
equations: [-laplacian(u) + 64*u = 10*(17 + x^2 + y^2)*sin(pi*x)*sin(4*pi*y)]
conditions: [u = 0.2 at domain, u = 1 at holes]
