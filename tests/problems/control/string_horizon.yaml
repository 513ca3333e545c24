# The first mode is an oscillator. The best horizon is one period away from the guess.
unknowns: {T: 1}
domain: {x: [0, pi], t: [0, T]}
fields: [y]
controls: {u: [t]}
equations: [y_tt = y_xx + u*sin(x)]
conditions:
  - y = sin(x) at t = 0
  - y_t = 0 at t = 0
  - y = 0 at x = 0
  - y = 0 at x = pi
  - y = 1.2 at x = pi/2 and t = T
  - y_t = 0 at x = pi/2 and t = T
costs: [(u^2 + 0.01)/pi]
