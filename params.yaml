# Every scientific setting of the study. docs/params.md lists the keys and their defaults.
# "Paper" is Rubio Herranz et al., arXiv 2606.19368. "Essay" is "Spectral Bias of Physics-Informed
# Neural Networks". ASSUMED marks a value that the source does not state.

# What the report calls them.
names:
  rlc: RLC circuit
  duffing: Duffing oscillator
  van_der_pol: van der Pol
  heat: heat equation
  rod_field: heated rod
  auto: the solver's network
  deep_mlp: the essay's MLP
  deep_fourier: the essay's MLP with Fourier features
  fourier_kan: Fourier
  van_der_pol_curriculum: curriculum
  van_der_pol_mild: curriculum to mu = 5
  van_der_pol_stiff: curriculum from mu = 6
  van_der_pol_scratch: from scratch
  van_der_pol_limits: horizons
  van_der_pol_accurate: the solver on van der Pol
  heat_accurate: the solver on heat
  pairings: integrals
  pairings_as_means: means
  built_in: ends built in
  light: light ends
  cutoff_0_07: cutoff 0.07
  cutoff_0_13: cutoff 0.13
  cutoff_0_19: cutoff 0.19
  cutoff_0_5: cutoff 0.5

problems:
  rlc:
    constants: {L: 1, R: 0.4, C: 1, T: 8}
    dynamics:
      q: i
      i: (u - R*i - q/C) / L
    controls: [u]
    time: [0, T]
    initial: {q: 1, i: 0}
    target: {q: 0, i: 0}

  # ASSUMED: the constants, the horizon and both ends. They come from a search for the paper's
  # baseline energy, so agreement with that number replicates nothing.
  duffing:
    constants: {delta: 0.15, alpha: 1, beta: 2, T: 6}
    dynamics:
      q: v
      v: u - delta*v - alpha*q - beta*q**3
    controls: [u]
    time: [0, T]
    initial: {q: 1, v: 0}
    target: {q: 0, v: 0}

  # ASSUMED: the horizon. It was picked because mu = 0 trains on it, as in the essay.
  van_der_pol:
    constants: {mu: 1, x0: 1, v0: 0, T: 10}
    dynamics:
      x: v
      v: mu*(1 - x**2)*v - x
    time: [0, T]
    initial: {x: x0, v: v0}

  # The heat kernel from age t0 on.
  heat:
    kind: fokker_planck
    constants: {D: 1, t0: 1e-3}
    space: [-10, 10]
    time: [0, 1]
    diffusion: D
    drift: 0
    initial: exp(-x**2 / (4*D*t0)) / sqrt(4*pi*D*t0)
    exact: exp(-x**2 / (4*D*(t + t0))) / sqrt(4*pi*D*(t + t0))

  two_masses:
    dynamics:
      x1: v1
      v1: -2*x1 + x2 + u
      x2: v2
      v2: x1 - 2*x2
    controls: [u]
    time: [0, 10]
    initial: {x1: 0, v1: 0, x2: 1, v2: 0}
    target: {x1: 0, v1: 0, x2: 0, v2: 0}

  # The Bloch equations of a two-level system that is to be flipped.
  qubit:
    constants: {detuning: 1}
    dynamics:
      x: -detuning*y
      y: detuning*x - u*z
      z: u*y
    controls: [u]
    time: [0, 6]
    initial: {x: 0, y: 0, z: 1}
    terminal_cost: 10*(z + 1)

  # A harmonic oscillator, whose one frequency is a constant. The horizon is short enough for
  # omega = 1 to be learned in 5,000 steps; on a horizon of 10 there would be nothing to transfer.
  oscillator:
    constants: {omega: 1}
    dynamics:
      x: v
      v: -omega**2 * x
    time: [0, 4]
    initial: {x: 1, v: 0}

  # Heat a rod into a given profile, with a source that varies in space and time.
  rod_field:
    domain: {x: [0, 1], t: [0, 1]}
    fields: [y]
    controls: [f]
    equations:
      - y_t = 0.1*y_xx + f
    conditions:
      - y = 0 at t = 0
      - y = 0 at x = 0
      - y = 0 at x = 1
      - y = sin(pi*x) + 0.5*sin(3*pi*x) at t = 1
    costs:
      - f^2

networks:
  mlp:
    width: 64
    depth: 3
    scaling: raw  # ASSUMED: t enters unscaled
    initialization: torch  # ASSUMED
  # The paper's "Fourier KAN" has the weight count of a perceptron on 33 fixed features.
  # ASSUMED: tanh, and t/T as the feature beside the 16 sines and cosines.
  fourier_kan:
    width: 64
    depth: 2
    harmonics: 16
    fundamental: 1  # ASSUMED: harmonic k makes k cycles over the horizon
    initialization: torch  # ASSUMED
  # A learned series on every edge, with about as many weights as the two above.
  series_kan: {width: 28, depth: 2, modes: 4}
  siren: {width: 64, depth: 3, frequency: 30}
  deep_mlp:
    kind: mlp
    width: 64
    depth: 5
    scaling: raw  # ASSUMED
    initialization: xavier
  # The essay's network behind features of x, in octaves up to the width of the spike at t0 = 0.001.
  deep_fourier:
    kind: fourier_kan
    width: 64
    depth: 5
    harmonics: [1, 2, 4, 8, 16, 32, 64]
    inputs: [x]
    initialization: xavier

recipes:
  paper:
    optimizer: adam
    learning_rate: 5e-4
    steps: 15000
    points: 900
    sampling: grid  # ASSUMED, as are float32, the trapezoidal rule and keeping the last iterate
    precision: float32
    weights: {dynamics: 1, initial: 100, terminal: 100, cost: 1e-3, smoothness: 1e-4}
    snapshots: 10
  # The paper's loss, minimized by Levenberg-Marquardt from the same initial weights.
  paper_converged:
    optimizer: lm
    steps: 300
    tolerance: 1e-5
    points: 900
    weights: {dynamics: 1, initial: 100, terminal: 100, cost: 1e-3, smoothness: 1e-4}
    snapshots: 10
  essay_ode:
    optimizer: adam
    learning_rate: 1e-3  # ASSUMED
    warmup: 500  # ASSUMED
    decay: cosine
    steps: 15000
    points: 500  # ASSUMED
    sampling: uniform
    derive_states: true
    weights: {dynamics: 1, initial: 10}  # ASSUMED
    snapshots: 16
  # The same loss under an optimizer that cannot overshoot.
  essay_ode_lm:
    optimizer: lm
    steps: 60
    points: 500
    sampling: uniform
    derive_states: true
    weights: {dynamics: 1, initial: 10}
  essay_pde:
    optimizer: adam
    learning_rate: 1e-3  # ASSUMED
    warmup: 500  # ASSUMED
    decay: cosine
    steps: 15000
    points: 2500
    initial_points: 1000
    boundary_points: 1000
    sampling: uniform
    weights: {dynamics: 1, initial: 10, boundary: 1}
    snapshots: 16
  # What `pinn-priors solve` does.
  accurate:
    method: solve

experiments:
  # Does it replicate?
  pairings:
    title: The paper's four pairings, trained by Adam
    description: >-
      Each network serves in turn for the states and for the control, under the paper's loss and training.
      The two regularizers are integrals, as the paper writes them.
    problems: [rlc, duffing]
    networks: [mlp, fourier_kan]
    recipe: paper
    seeds: 10
  pairings_as_means:
    title: The same, with the regularizers read as means
    description: >-
      Both weights are divided by the horizon. Of the readings in the next section, this one was chosen for
      matching the paper's RLC table, so that match is no independent replication.
    problems: [rlc]
    networks: [mlp, fourier_kan]
    recipe: paper
    seeds: 10
    set: {recipes.paper.weights.cost: 1.25e-4, recipes.paper.weights.smoothness: 1.25e-5}
  readings:
    title: Readings of what the paper leaves unstated
    description: >-
      The regularizers are integrals or means. The MLP sees the time itself, or the horizon as [0, 1] or [-1, 1].
      The first Fourier feature makes half a cycle over the horizon, a whole one, or has the angular frequency 1.
    problems: [rlc]
    networks: [mlp, fourier_kan]
    recipe: paper
    seeds: 3
    forecast: true
    sweep:
      networks.fourier_kan.fundamental: [0.5, 1, 1.2732395]
    arms:
      integrals_raw: {}
      integrals_unit: {set: {networks.mlp.scaling: unit}}
      integrals_symmetric: {set: {networks.mlp.scaling: symmetric}}
      means_raw:
        set: {recipes.paper.weights.cost: 1.25e-4, recipes.paper.weights.smoothness: 1.25e-5}
      means_unit:
        set: {recipes.paper.weights.cost: 1.25e-4, recipes.paper.weights.smoothness: 1.25e-5, networks.mlp.scaling: unit}
      means_symmetric:
        set: {recipes.paper.weights.cost: 1.25e-4, recipes.paper.weights.smoothness: 1.25e-5, networks.mlp.scaling: symmetric}
  sensitivity:
    title: The paper's own variations
    description: Each arm changes the grid, the damping or the horizon.
    problems: [rlc]
    networks: [mlp, fourier_kan]
    recipe: paper
    seeds: 3
    forecast: true
    arms:
      base: {}
      more_points: {set: {recipes.paper.points: 3600}}
      less_damping: {set: {problems.rlc.constants.R: 0.3}}
      more_damping: {set: {problems.rlc.constants.R: 0.5}}
      shorter: {set: {problems.rlc.constants.T: 7}}
      longer: {set: {problems.rlc.constants.T: 9}}
  van_der_pol_curriculum:
    title: Van der Pol, each mu started from the one before
    description: >-
      The essay's curriculum. As mu grows the oscillation sharpens into sudden jumps.
    problems: [van_der_pol]
    networks: [deep_mlp]
    recipe: essay_ode
    sweep:
      mu: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    curriculum: true
    seeds: 3
  van_der_pol_mild:
    title: The curriculum up to mu = 5
    description: The same runs again, as the start of the next experiment.
    problems: [van_der_pol]
    networks: [deep_mlp]
    recipe: essay_ode
    sweep:
      mu: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 2, 3, 4, 5]
    curriculum: true
    seeds: 3
  van_der_pol_stiff:
    title: The rest of the curriculum, trained in three ways
    description: >-
      The arm base is the essay's, at the rate that we assumed. If its failures were the network's limit, neither a lower rate nor
      Levenberg-Marquardt would mend them.
    problems: [van_der_pol]
    networks: [deep_mlp]
    recipe: essay_ode
    sweep:
      mu: [6, 7, 8, 9, 10]
    curriculum: true
    start_from: van_der_pol_mild
    seeds: 3
    arms:
      base: {}
      lower_rate: {set: {recipes.essay_ode.learning_rate: 2e-4}}
      lm: {recipe: essay_ode_lm}
  van_der_pol_scratch:
    title: Van der Pol from scratch
    description: The same training, with fresh weights for each mu.
    problems: [van_der_pol]
    networks: [deep_mlp]
    recipe: essay_ode
    sweep:
      mu: [0, 0.1, 0.5, 1, 5]
    seeds: 3
  heat:
    title: The heat equation from ever narrower spikes
    description: >-
      The initial density is the heat kernel at age t0, so a smaller t0 asks for higher frequencies.
    problems: [heat]
    networks: [deep_mlp]
    recipe: essay_pde
    sweep:
      t0: [1, 0.1, 0.05, 0.01, 0.001, 0.0001]
    seeds: 3

  # Is the effect of the architecture a prior, or unfinished optimization?
  converged:
    title: The paper's loss, minimized by Levenberg-Marquardt
    description: >-
      If the pairings had found different solutions, minimizing the same loss further would leave them
      apart. If they had only been stopped at different places, it would bring them together.
    problems: [rlc, duffing]
    networks: [mlp, fourier_kan]
    recipe: paper_converged
    seeds: 3
  converged_as_means:
    title: The loss with means, minimized from where Adam ended
    description: The same question for the reading that matches the paper's table. The control network is the MLP.
    problems: [rlc]
    state: [mlp, fourier_kan]
    control: [mlp]
    recipe: paper_converged
    start_from: pairings_as_means
    seeds: 3
    set: {recipes.paper_converged.weights.cost: 1.25e-4, recipes.paper_converged.weights.smoothness: 1.25e-5}
  effort:
    title: The same question, asked of Adam
    description: >-
      The arms take ten times the steps, tune the rate for each network on the loss, give both networks as many
      weights, or let Levenberg-Marquardt go on from where Adam ended. The control network is always the MLP.
    problems: [rlc]
    state: [mlp, fourier_kan]
    control: [mlp]
    recipe: paper
    seeds: 3
    arms:
      base: {}
      longer: {set: {recipes.paper.steps: 150000}}
      tuned:
        tune: {grid: {recipes.paper.learning_rate: [1.5e-4, 5e-4, 1.5e-3, 5e-3, 1.5e-2]}, seeds: 2, metric: loss}
      matched: {match: weights}
      continued: {recipe: paper_converged, start_from: pairings}
  ends:
    title: Taking the weight off the two ends
    description: >-
      If the heavy end conditions set the kernel's largest eigenvalue and so hold Adam back, then weighing them 1
      for 100, or building them into the state network, must bring the energy nearer to the minimiser's.
    problems: [rlc]
    networks: [mlp, fourier_kan]
    recipe: paper
    seeds: 3
    kernel: true
    forecast: true
    arms:
      base: {}
      light: {set: {recipes.paper.weights.initial: 1, recipes.paper.weights.terminal: 1}}
      built_in: {set: {recipes.paper.built_in: true}}

  # Does it generalize? These are the paper's proposals for future work.
  systems:
    title: The pairings on two masses and on a qubit
    description: >-
      The qubit's control can change sign at no cost, so distances between its controls say little. Its
      target enters only through the terminal cost, so a control can save energy by falling short. Compare its cost.
    problems: [two_masses, qubit]
    networks: [mlp, fourier_kan]
    recipe: paper
    seeds: 3
  rod_pairings:
    title: The pairings on a controlled field, trained by Adam
    description: >-
      The last system in the paper's future work: a heat source in space and time. The networks are
      narrower, so that the same ones can be trained to convergence, and again alike in size.
    problems: [rod_field]
    networks: [mlp, fourier_kan]
    recipe: paper
    seeds: 3
    set:
      networks.mlp.width: 20
      networks.fourier_kan.width: 20
      networks.fourier_kan.harmonics: 4
      recipes.paper.initial_points: 64
      recipes.paper.boundary_points: 128
  rod_converged:
    title: The pairings on a controlled field, minimized by Levenberg-Marquardt
    description: The same loss and networks, from the same initial weights.
    problems: [rod_field]
    networks: [mlp, fourier_kan]
    recipe: paper_converged
    seeds: 3
    set:
      networks.mlp.width: 20
      networks.fourier_kan.width: 20
      networks.fourier_kan.harmonics: 4
      recipes.paper_converged.initial_points: 64
      recipes.paper_converged.boundary_points: 128
      recipes.paper_converged.steps: 150
  architectures:
    title: A true Fourier KAN, and SIREN
    description: >-
      The series KAN learns a Fourier series on every edge, and SIREN has sine activations.
      Each serves in both roles. We added the arm that draws new points at every step after a
      first run in which SIREN overfitted the fixed grid.
    problems: [rlc]
    recipe: paper
    seeds: 3
    arms:
      mlp: {networks: [mlp]}
      fourier_kan: {networks: [fourier_kan]}
      series_kan: {networks: [series_kan]}
      siren: {networks: [siren]}
      siren_resampled: {networks: [siren], set: {recipes.paper.sampling: uniform}}
  # Control content above the cutoff, in cycles per unit time, weighs 100 times the energy.
  # The circuit itself rings at 0.156.
  bandwidth:
    title: Energy against bandwidth
    description: >-
      A further loss term penalizes the control's cosine modes above a cutoff.
    problems: [rlc]
    networks: [fourier_kan]
    recipe: paper_converged
    seeds: 3
    set: {recipes.paper_converged.weights.bandwidth: 0.1, recipes.paper_converged.steps: 20}
    arms:
      cutoff_0_07: {set: {recipes.paper_converged.cutoff: 0.07}}
      cutoff_0_13: {set: {recipes.paper_converged.cutoff: 0.13}}
      cutoff_0_19: {set: {recipes.paper_converged.cutoff: 0.19}}
      cutoff_0_5: {set: {recipes.paper_converged.cutoff: 0.5}}
      base: {set: {recipes.paper_converged.weights.bandwidth: 0}}

  # What causes the essay's failures, and what cures them?
  parametric:
    title: One network for a family of van der Pol oscillators
    description: >-
      The initial state and mu are inputs beside the time. We narrowed their range and the horizon
      after a first run, until the network could learn them.
    problems: [van_der_pol]
    networks: [deep_mlp]
    recipe: essay_ode
    family: {x0: [1, 2], v0: [-0.5, 0.5], mu: [0, 1]}
    set:
      problems.van_der_pol.constants.T: 3
      networks.deep_mlp.scaling: symmetric
      recipes.essay_ode.initial_points: 100
      recipes.essay_ode.learning_rate: 3e-3
      recipes.essay_ode.snapshots: 0
    seeds: 3
  transfer:
    title: From a low frequency to a high one, against the same steps from scratch
    description: >-
      A harmonic oscillator is trained at rising frequencies, each from the weights of the last, or at
      the highest alone (base). We shortened the horizon after a first run, in which not even the
      lowest frequency was learned.
    problems: [oscillator]
    networks: [deep_mlp]
    recipe: essay_ode
    seeds: 3
    arms:
      base: {sweep: {omega: [3]}}
      transfer: {sweep: {omega: [1, 2, 3]}, curriculum: true, set: {recipes.essay_ode.steps: 5000}}
  van_der_pol_limits:
    title: Where van der Pol fails from scratch
    description: The arms halve the horizon for a mu that fails on it, and double it for one that trains.
    problems: [van_der_pol]
    networks: [deep_mlp]
    recipe: essay_ode
    seeds: 3
    arms:
      base: {sweep: {mu: [0, 2]}}
      short: {sweep: {mu: [2]}, set: {problems.van_der_pol.constants.T: 5}}
      long: {sweep: {mu: [0]}, set: {problems.van_der_pol.constants.T: 20}}
  heat_remedies:
    title: Heat at t0 = 0.001, one change at a time
    description: >-
      The arms add a penalty on the mass or on the high frequencies of the initial error, move the points
      towards the spike, or give the network Fourier features of x. The last arm drops the
      equation to see whether the network can hold the spike at all, so only its error at the start has
      meaning.
    problems: [heat]
    networks: [deep_mlp]
    recipe: essay_pde
    set: {recipes.essay_pde.steps: 5000}
    seeds: 3
    arms:
      base: {}
      normalization: {set: {recipes.essay_pde.weights.mass: 1}}
      fourier_penalty: {set: {recipes.essay_pde.weights.spectrum: 100}}
      importance: {set: {recipes.essay_pde.sampling: importance}}
      fourier_features: {networks: [deep_fourier]}
      initial_only: {set: {recipes.essay_pde.weights.dynamics: 0, recipes.essay_pde.weights.boundary: 0}}
  heat_fourier:
    title: The scale of the Fourier features, at t0 = 0.001
    description: >-
      The highest feature makes 64 times the fundamental in cycles across the rod. The spike needs about 70.
    problems: [heat]
    networks: [deep_fourier]
    recipe: essay_pde
    set: {recipes.essay_pde.steps: 5000}
    seeds: 3
    sweep:
      networks.deep_fourier.fundamental: [0.0625, 0.25, 1, 4]
  van_der_pol_accurate:
    title: Van der Pol by the recipe of solve
    description: >-
      Levenberg-Marquardt trains every weight of a small network, on fresh points that crowd where the
      residual is large. Time is cut into windows where one network stalls.
    problems: [van_der_pol]
    networks: [auto]
    recipe: accurate
    sweep:
      mu: [1, 5, 7, 10]
    seeds: 1
  heat_accurate:
    title: Heat by the recipe of solve
    description: The same recipe, which is told nothing about where the spike is.
    problems: [heat]
    networks: [auto]
    recipe: accurate
    sweep:
      t0: [0.01, 0.001, 0.0001]
    seeds: 1

# One statement each, judged by the source's own metric. docs/statistics.md has the rules.
# What a source shows by eye has room on both sides: "accurate" is an error under 0.1, "wrong" one over 0.03.
claims:
  different_controls:
    source: Paper, section 3.1
    text: The pairings give different controls under the same loss and training
    readings: [experiment, arm, value]
    checks:
      - metric: distance_ratio
        where: {experiment: [pairings, pairings_as_means, readings], problem: rlc}
        expect: higher
  fourier_is_rougher:
    source: Paper, section 3.2
    text: Fourier networks give rougher controls
    readings: [experiment, arm, value]
    checks:
      - metric: smoothness
        where: {experiment: [pairings, pairings_as_means, readings], problem: rlc, state: fourier_kan, control: fourier_kan}
        expect: higher
        than: {state: mlp, control: mlp}
  fourier_centroid:
    source: Paper, section 3.2
    text: Fourier networks give controls with a higher spectral centroid
    readings: [experiment, arm, value]
    checks:
      - metric: centroid_fft
        where: {experiment: [pairings, pairings_as_means, readings], problem: rlc, state: fourier_kan, control: fourier_kan}
        expect: higher
        than: {state: mlp, control: mlp}
  richer_trajectories:
    source: Paper, section 3.1
    text: Fourier networks give more oscillatory trajectories
    readings: [experiment, arm, value]
    checks:
      - metric: state_frequency
        where: {experiment: [pairings, pairings_as_means, readings], problem: rlc, state: fourier_kan, control: fourier_kan}
        expect: higher
        than: {state: mlp, control: mlp}
  mlp_saves_energy:
    source: Paper, abstract
    text: MLPs give more energy-efficient controls
    readings: [experiment, arm, value]
    checks:
      - metric: energy
        where: {experiment: [pairings, pairings_as_means, readings], problem: rlc, state: fourier_kan, control: fourier_kan}
        expect: higher
        than: {state: mlp, control: mlp}
  # The same words may be meant of the control network alone, since the abstract goes on to a division of labour.
  mlp_control_saves_energy:
    source: Paper, abstract
    text: Beside a Fourier state network, an MLP for the control uses less energy
    readings: [experiment, arm, value]
    checks:
      - metric: energy
        where: {experiment: [pairings, pairings_as_means, readings], problem: rlc, state: fourier_kan, control: fourier_kan}
        expect: higher
        than: {control: mlp}
  mlp_control_is_smoother:
    source: Paper, abstract
    text: Beside a Fourier state network, an MLP for the control gives a more regular control
    readings: [experiment, arm, value]
    checks:
      - metric: smoothness
        where: {experiment: [pairings, pairings_as_means, readings], problem: rlc, state: fourier_kan, control: fourier_kan}
        expect: higher
        than: {control: mlp}
  fourier_state_saves_energy:
    source: Ours, from the paper's Table 2
    text: A Fourier state network gives controls of less energy
    readings: [experiment, arm, value]
    checks:
      - metric: energy
        where: {experiment: [pairings, pairings_as_means, readings], problem: rlc, state: fourier_kan}
        expect: lower
        than: {state: mlp}
  # The paper's own terminal errors are at most 0.0025.
  target_reached:
    source: Paper, sections 3.2 and 4.2
    text: Every pairing ends with a very small terminal error
    checks:
      - {metric: terminal_error, where: {experiment: [pairings, pairings_as_means]}, expect: below, threshold: 0.01}
  duffing_differs:
    source: Paper, section 4.2
    text: The pairings give different controls for the Duffing oscillator too
    checks:
      - {metric: distance_ratio, where: {experiment: pairings, problem: duffing}, expect: higher}
  duffing_centroid:
    source: Paper, section 4.2
    text: Fourier networks raise the spectral centroid for the Duffing oscillator too
    checks:
      - {metric: centroid_fft, where: {experiment: pairings, problem: duffing, state: fourier_kan, control: fourier_kan}, expect: higher, than: {state: mlp, control: mlp}}
  enough_points:
    source: Paper, section 2.2
    text: More than 900 points change the solution little
    checks:
      - {metric: energy, where: {experiment: sensitivity, arm: more_points}, expect: similar, than: {arm: base}}
  nearby_settings:
    source: Paper, section 3.1
    text: The pairings also differ at nearby dampings and horizons
    checks:
      - {metric: distance_ratio, where: {experiment: sensitivity, arm: less_damping}, expect: higher}
      - {metric: distance_ratio, where: {experiment: sensitivity, arm: more_damping}, expect: higher}
      - {metric: distance_ratio, where: {experiment: sensitivity, arm: shorter}, expect: higher}
      - {metric: distance_ratio, where: {experiment: sensitivity, arm: longer}, expect: higher}
  only_mu_zero_trains:
    source: Essay, section 3.1
    text: From scratch only mu = 0 trains
    checks:
      - {metric: relative_l2, where: {experiment: van_der_pol_scratch, value: 0}, expect: below, threshold: 0.1}
      - {metric: relative_l2, where: {experiment: van_der_pol_scratch, value: [0.1, 0.5, 1, 5]}, expect: above, threshold: 0.03}
  curriculum_starts_well:
    source: Essay, section 3.2
    text: The curriculum follows the solution while mu is small
    checks:
      - {metric: relative_l2, where: {experiment: van_der_pol_curriculum, value: [0, 1, 2, 3]}, expect: below, threshold: 0.1}
  # The essay states no learning rate, so each of our two is a reading.
  curriculum_fails:
    source: Essay, section 3.2
    text: Beyond about mu = 5 the curriculum deviates
    readings: [arm]
    checks:
      - {metric: relative_l2, where: {experiment: van_der_pol_stiff, arm: [base, lower_rate], value: 7}, expect: above, threshold: 0.03}
  cannot_represent_jumps:
    source: Essay, section 3.2
    text: The network cannot represent the oscillator's sharp transitions
    checks:
      - {metric: relative_l2, where: {experiment: van_der_pol_stiff, arm: [lower_rate, lm], value: 7}, expect: above, threshold: 0.03}
  heat_succeeds:
    source: Essay, section 4.3
    text: Heat is learned well down to t0 = 0.01
    checks:
      - {metric: relative_l2, where: {experiment: heat, value: [1, 0.1, 0.01]}, expect: below, threshold: 0.1}
  heat_fails:
    source: Essay, section 4.3
    text: From t0 = 0.001 down the profiles are wrong at all times
    checks:
      - {metric: best_l2, where: {experiment: heat, value: [0.001, 0.0001]}, expect: above, threshold: 0.03}
  cannot_represent_spike:
    source: Essay, section 4.3
    text: The network cannot represent the spike at t0 = 0.001
    checks:
      - {metric: initial_l2, where: {experiment: heat_remedies, arm: initial_only}, expect: above, threshold: 0.1}
  low_frequencies_first:
    source: Essay, section 5
    text: The network learns the low frequencies of the heat kernel first
    checks:
      - {metric: octave_delay, where: {experiment: heat, value: 0.01}, expect: higher}
  low_frequencies_first_in_time:
    source: Essay, section 5
    text: The network learns the low frequencies of the oscillator first
    checks:
      - {metric: octave_delay, where: {experiment: van_der_pol_limits, arm: short, value: 2}, expect: higher}
  effect_vanishes:
    source: Ours
    text: The state network no longer affects the energy once the loss is minimized
    checks:
      - {metric: energy, where: {experiment: converged, problem: rlc, state: fourier_kan}, expect: similar, than: {state: mlp}}
      - {metric: energy, where: {experiment: converged, problem: duffing, state: fourier_kan}, expect: similar, than: {state: mlp}}
      - {metric: energy, where: {experiment: effort, arm: continued, state: fourier_kan}, expect: similar, than: {state: mlp}}
      - {metric: energy, where: {experiment: converged_as_means, state: fourier_kan}, expect: similar, than: {state: mlp}}
  minimum_is_reached:
    source: Ours
    text: Under Levenberg-Marquardt every pairing ends within 1% of the least loss
    checks:
      - {metric: loss_ratio, where: {experiment: [converged, converged_as_means]}, expect: below, threshold: 1.01}
  ends_hold_adam_back:
    source: Ours
    text: Taking the weight off the ends brings the MLP's energy nearer to the minimiser's
    checks:
      - {metric: minimiser_energy_ratio, where: {experiment: ends, arm: light, state: mlp}, expect: lower, than: {arm: base}}
      - {metric: minimiser_energy_ratio, where: {experiment: ends, arm: built_in, state: mlp}, expect: lower, than: {arm: base}}
  rod_differs:
    source: Ours
    text: On the rod, the state network affects the energy under Adam
    checks:
      - {metric: energy, where: {experiment: rod_pairings, state: fourier_kan}, expect: different, than: {state: mlp}}
  rod_effect_vanishes:
    source: Ours
    text: On the rod, both state networks give one energy once the loss is minimized
    checks:
      - {metric: energy, where: {experiment: rod_converged, state: fourier_kan}, expect: similar, than: {state: mlp}}
