# Several controls: park sideways.
dynamics: {x: v*cos(θ), y: v*sin(θ), θ: ω}
controls: [v, ω]
time: [2, 5]
initial: {x: 0, y: 0, θ: 0}
target: {x: 0, y: 1, θ: 0}
