# PINNacle's Wave2d-MS, repaired: sin and sinh are exchanged, so that the formula solves the equation, and the
# initial rate is given.
domain: {x: [0, 1], y: [0, 1], t: [0, 100]}
fields: [u]
definitions:
  g: sinh(pi*x)*sin(pi*y) + sin(3*pi*x)*sinh(2*pi*y)
equations: [u_tt = u_xx + 2*u_yy]
conditions: [u = g at t = 0, u_t = 0 at t = 0, u = g*cos(pi*t) at boundary]
exact: {u: g*cos(pi*t)}
