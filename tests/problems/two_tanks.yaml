# Fractional powers: Torricelli outflow, and a pump that cannot run backwards.
dynamics: {h1: u - 0.5*sqrt(h1), h2: 0.5*sqrt(h1) - 0.4*h2^0.5}
controls: [u]
time: [0, 12]
initial: {h1: 0.1, h2: 0.1}
target: {h2: 1.5}
running_cost: u^1.5 + 0.1*u^2
bounds: {u: [0, 2]}
