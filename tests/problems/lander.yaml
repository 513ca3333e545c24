# SI units and a bang-bang answer: land on the Moon with the least fuel.
constants: {g: 1.62, c: 3000}
dynamics: {h: v, v: F/m - g, m: -F/c}
controls: [F]
time: [0, 60]
initial: {h: 2000, v: -40, m: 15000}
target: {h: 0, v: 0}
running_cost: F/c
bounds: {F: [0, 45000], h: [0, null]}
