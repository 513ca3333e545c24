# A long horizon: about 25 periods.
dynamics: {x: v, v: -x - 0.01*v + u}
controls: [u]
time: [0, 150]
initial: {x: 1, v: 0}
target: {x: 0, v: 0}
running_cost: u^2 + 0.01*x^2
