# An angle as the control, which is the same after whole turns, and a start from rest.
dynamics: {x: v*sin(a), y: v*cos(a), v: 9.81*cos(a)}
controls: [a]
time: [0, 1]
initial: {x: 0, y: 0, v: 0}
target: {y: 2}
running_cost: 0
terminal_cost: -x
