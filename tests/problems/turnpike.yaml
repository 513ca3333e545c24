# Boundary layers at both ends of a very long horizon.
dynamics: {x: -x^3 + u}
controls: [u]
time: [0, 1000]
initial: {x: 1}
target: {x: 1.5}
running_cost: x^2 + u^2
