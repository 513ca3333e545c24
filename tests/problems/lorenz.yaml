# Chaos multiplies every early error.
constants: {sigma: 10, rho: 28, beta: 8/3}
dynamics: {x: sigma*(y - x), y: x*(rho - z) - y, z: x*y - beta*z}
time: [0, 12]
initial: {x: 1, y: 1, z: 1}
