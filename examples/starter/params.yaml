# A small study that runs in about a minute. Paste your own problem under `problems`, name it in an
# experiment, and run `snakemake`. Its trainings are too short to mean much: raise `steps` first.

problems:
  rlc:
    constants: {L: 1, R: 0.4, C: 1}
    dynamics:
      q: i
      i: (u - R*i - q/C) / L
    controls: [u]
    time: [0, 8]
    initial: {q: 1, i: 0}
    target: {q: 0, i: 0}
  van_der_pol:
    constants: {mu: 1}
    dynamics:
      x: v
      v: mu*(1 - x^2)*v - x
    time: [0, 4]
    initial: {x: 1, v: 0}
  heat:
    kind: fokker_planck
    constants: {t0: 1}
    space: [-10, 10]
    time: [0, 1]
    diffusion: 1
    initial: exp(-x^2 / (4*t0)) / sqrt(4*pi*t0)
    exact: exp(-x^2 / (4*(t + t0))) / sqrt(4*pi*(t + t0))

networks:
  mlp: {width: 32, depth: 3}
  fourier_kan: {width: 32, depth: 2, harmonics: 8}

recipes:
  control:
    steps: 600
    learning_rate: 3e-3
    points: 200
    snapshots: 6
  resampled:
    steps: 600
    learning_rate: 1e-2
    warmup: 50
    decay: cosine
    sampling: uniform
    points: 200
    initial_points: 200
    boundary_points: 40
    derive_states: true
    weights: {initial: 10}
    snapshots: 8

experiments:
  pairings:
    title: Does the architecture shape the control?
    problems: [rlc]
    networks: [mlp, fourier_kan]
    recipe: control
    seeds: 3
  van_der_pol_curriculum:
    title: Van der Pol, each mu started from the one before
    problems: [van_der_pol]
    recipe: resampled
    sweep:
      mu: [0, 0.5, 1]
    curriculum: true
  heat:
    title: Heat from a wide and from a narrow start
    problems: [heat]
    recipe: resampled
    sweep:
      t0: [1, 0.1]

claims:
  state_network_matters:
    text: A Fourier state network changes the energy
    checks:
      - metric: energy
        where: {experiment: pairings, state: fourier_kan}
        expect: different
        than: {state: mlp}
