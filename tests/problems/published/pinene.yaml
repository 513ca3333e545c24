# Five rates of the isomerization of alpha-pinene. The data are from the COPS collection (Dolan, More, Munson).
unknowns: {k1: 0, k2: 0, k3: 0, k4: 0, k5: 0}
bounds: {k1: [0, null], k2: [0, null], k3: [0, null], k4: [0, null], k5: [0, null]}
dynamics:
  a: -(k1 + k2)*a
  b: k1*a
  c: k2*a - (k3 + k4)*c + k5*e
  d: k3*c
  e: k4*c - k5*e
time: [0, 36420]
initial: {a: 100, b: 0, c: 0, d: 0, e: 0}
data: {file: pinene.csv, sigma: pooled}
