# Many sources meet the two targets, and there is no cost.
domain: {x: [0, 1]}
fields: [u]
controls: [f]
equations: [-u_xx = f]
conditions: [u = 0 at x = 0, u = 0 at x = 1, u = 1 at x = 0.25, u = 0 at x = 0.75]
costs: []
