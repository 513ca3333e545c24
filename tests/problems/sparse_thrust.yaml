# A kink in the cost, quadratic drag, and a gust that switches on.
dynamics: {x: v, v: u - 0.2*v*abs(v) + 0.3*step(t - 1.3)}
controls: [u]
time: [0, 4]
initial: {x: 0, v: 0}
target: {x: 2, v: 0}
running_cost: abs(u) + 0.1*u^2
bounds: {u: [-1.5, 1.5]}
