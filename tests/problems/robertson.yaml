# Large coefficients: stiff chemical kinetics.
dynamics:
  a: -0.04*a + 1e4*b*c
  b: 0.04*a - 1e4*b*c - 3e7*b^2
  c: 3e7*b^2
time: [0, 1e4]
initial: {a: 1, b: 0, c: 0}
