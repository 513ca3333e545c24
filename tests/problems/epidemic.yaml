# Ten cases among a million people: a tiny seed that grows.
constants: {N: 1e6, beta: 0.3, gamma: 0.1}
dynamics: {S: -beta*(1-u)*S*I/N, I: beta*(1-u)*S*I/N - gamma*I}
controls: u
time: [0, 200]
initial: {S: 999990, I: 10}
running_cost: I + 1e5*u^2
bounds: {u: [0, 0.9]}
