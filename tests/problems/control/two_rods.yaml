# The control w has a share of 1e-8 of the cost. Each optimal source is pi^2 / (1 + 0.01 pi^4) times its target.
domain: {x: [0, 1]}
fields: [u, v]
controls: [f, w]
equations: [-u_xx = f, -v_xx = w]
conditions: [u = 0 at x = 0, u = 0 at x = 1, v = 0 at x = 0, v = 0 at x = 1]
costs: [(u - 10000*sin(pi*x))^2 + 0.01*f^2 + (v - sin(pi*x))^2 + 0.01*w^2]
