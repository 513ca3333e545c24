# How much of a PINN's error is the architecture's, and how much the optimizer's? Four networks of one size meet
# three optimizers on four standard equations. Only the learning rates are tuned, on a seed of their own.

names:
  burgers: Burgers
  allen_cahn: Allen-Cahn
  helmholtz: Helmholtz
  wave: wave
  random_fourier: Fourier features
  pirate: PirateNet
  base: Adam
  soap: SOAP
  lm: Levenberg-Marquardt

problems:
  burgers:
    domain: {x: [-1, 1], t: [0, 1]}
    fields: [u]
    equations: [u_t + u*u_x = 0.01/pi*u_xx]
    conditions: [u = -sin(pi*x) at t = 0, u = 0 at x = -1, u = 0 at x = 1]
  allen_cahn:
    domain: {x: [-1, 1], t: [0, 1]}
    periodic: [x]
    fields: [u]
    equations: [u_t = 1e-4*u_xx + 5*u - 5*u^3]
    conditions: [u = x^2*cos(pi*x) at t = 0]
  helmholtz:
    domain: {x: [-1, 1], y: [-1, 1]}
    fields: [u]
    equations: [u_xx + u_yy + u = (1 - 17*pi^2)*sin(pi*x)*sin(4*pi*y)]
    conditions: [u = 0 at x = -1, u = 0 at x = 1, u = 0 at y = -1, u = 0 at y = 1]
    exact: {u: sin(pi*x)*sin(4*pi*y)}
  wave:
    domain: {x: [0, 1], t: [0, 1]}
    fields: [u]
    equations: [u_tt = 4*u_xx]
    conditions: [u = sin(pi*x) + 0.5*sin(4*pi*x) at t = 0, u_t = 0 at t = 0, u = 0 at x = 0, u = 0 at x = 1]
    exact: {u: sin(pi*x)*cos(2*pi*t) + 0.5*sin(4*pi*x)*cos(8*pi*t)}

# The widths of the last three are matched to the first. SIREN's usual frequency of 30 is meant for images.
networks:
  mlp: {width: 20, depth: 4, initialization: xavier}
  random_fourier: {depth: 3, features: 12, scale: 2}
  siren: {depth: 4, frequency: 6}
  pirate: {depth: 1, scale: 2}

# One loss throughout. The steps give each optimizer about the same time.
recipes:
  adam:
    optimizer: adam
    steps: 12000
    warmup: 200
    decay: cosine
    sampling: uniform
    points: 1500
    initial_points: 200
    boundary_points: 200
    weights: {dynamics: 1, initial: 1, boundary: 1}
  soap:
    optimizer: soap
    steps: 1800
    warmup: 50
    decay: cosine
    sampling: uniform
    points: 1500
    initial_points: 200
    boundary_points: 200
    weights: {dynamics: 1, initial: 1, boundary: 1}
  lm:
    optimizer: lm
    steps: 90
    sampling: uniform
    points: 1500
    initial_points: 200
    boundary_points: 200
    weights: {dynamics: 1, initial: 1, boundary: 1}

experiments:
  contest:
    title: Four networks under three optimizers
    problems: [burgers, allen_cahn, helmholtz, wave]
    networks: [mlp, random_fourier, siren, pirate]
    recipe: adam
    match: weights
    seeds: 3
    arms:
      base:
        tune: {grid: {recipes.adam.learning_rate: [1e-3, 4e-3, 1.6e-2, 6.4e-2]}, seeds: 1}
      soap:
        recipe: soap
        tune: {grid: {recipes.soap.learning_rate: [1e-3, 4e-3, 1.6e-2, 6.4e-2]}, seeds: 1}
      lm: {recipe: lm}
