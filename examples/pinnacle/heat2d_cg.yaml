# PINNacle's Heat2d-CG: a plate that is heated through 17 holes.
domain: {x: [-8, 8], y: [-12, 12], t: [0, 3]}
shapes:
  large1: {center: {x: -4, y: -9}, radius: 1}
  large2: {center: {x: -4, y: -3}, radius: 1}
  large3: {center: {x: -4, y: 3}, radius: 1}
  large4: {center: {x: -4, y: 9}, radius: 1}
  large5: {center: {x: 4, y: -9}, radius: 1}
  large6: {center: {x: 4, y: -3}, radius: 1}
  large7: {center: {x: 4, y: 3}, radius: 1}
  large8: {center: {x: 4, y: 9}, radius: 1}
  large9: {center: {x: 0, y: -6}, radius: 1}
  large10: {center: {x: 0, y: 0}, radius: 1}
  large11: {center: {x: 0, y: 6}, radius: 1}
  small1: {center: {x: -3.2, y: -6}, radius: 0.4}
  small2: {center: {x: -3.2, y: 0}, radius: 0.4}
  small3: {center: {x: -3.2, y: 6}, radius: 0.4}
  small4: {center: {x: 3.2, y: -6}, radius: 0.4}
  small5: {center: {x: 3.2, y: 0}, radius: 0.4}
  small6: {center: {x: 3.2, y: 6}, radius: 0.4}
  large: large1 + large2 + large3 + large4 + large5 + large6 + large7 + large8 + large9 + large10 + large11
  small: small1 + small2 + small3 + small4 + small5 + small6
geometry: domain - large - small
fields: [u]
equations: [u_t = laplacian(u)]
conditions:
  - u = 0 at t = 0
  - diff(u, normal) + u = 5 at large
  - diff(u, normal) + u = 1 at small
  - diff(u, normal) + u = 0.1 at domain
