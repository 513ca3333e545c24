# PINNacle's KS: the Kuramoto-Sivashinsky equation, well into chaos. It is periodic here, as its reference is.
domain: {x: [0, 2*pi], t: [0, 1]}
periodic: [x]
fields: [u]
equations: [u_t + 100/16*u*u_x + 100/16^2*u_xx + 100/16^4*u_xxxx = 0]
conditions: [u = cos(x)*(1 + sin(x)) at t = 0]
