# Methanol turning into hydrocarbons. The data are from the COPS collection (Dolan, More, Munson).
unknowns: {k1: 1, k2: 1, k3: 1, k4: 1, k5: 1}
bounds: {k1: [0, null], k2: [0, null], k3: [0, null], k4: [0, null], k5: [0, null]}
dynamics:
  a: -(2*k2 - k1*b/((k2 + k5)*a + b) + k3 + k4)*a
  b: k1*a*(k2*a - b)/((k2 + k5)*a + b) + k3*a
  c: k1*a*(b + k5*a)/((k2 + k5)*a + b) + k4*a
time: [0, 1.122]
initial: {a: 1, b: 0, c: 0}
data: {file: methanol.csv, sigma: pooled}
