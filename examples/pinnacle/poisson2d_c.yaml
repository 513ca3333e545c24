# PINNacle's Poisson2d-C: Laplace's equation on a square with four holes.
domain: {x: [-0.5, 0.5], y: [-0.5, 0.5]}
shapes:
  hole1: {center: {x: 0.3, y: 0.3}, radius: 0.1}
  hole2: {center: {x: -0.3, y: 0.3}, radius: 0.1}
  hole3: {center: {x: 0.3, y: -0.3}, radius: 0.1}
  hole4: {center: {x: -0.3, y: -0.3}, radius: 0.1}
  holes: hole1 + hole2 + hole3 + hole4
geometry: domain - holes
fields: [u]
equations: [laplacian(u) = 0]
conditions: [u = 1 at domain, u = 0 at holes]
