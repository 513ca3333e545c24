# PINNacle's Poisson2d-MS, repaired: in divergence form, as its reference was computed. It has 25 materials.
domain: {x: [-10, 10], y: [-10, 10]}
shapes:
  block00: {box: {x: [-10, -6], y: [-10, -6]}}
  block01: {box: {x: [-10, -6], y: [-6, -2]}}
  block02: {box: {x: [-10, -6], y: [-2, 2]}}
  block03: {box: {x: [-10, -6], y: [2, 6]}}
  block04: {box: {x: [-10, -6], y: [6, 10]}}
  block10: {box: {x: [-6, -2], y: [-10, -6]}}
  block11: {box: {x: [-6, -2], y: [-6, -2]}}
  block12: {box: {x: [-6, -2], y: [-2, 2]}}
  block13: {box: {x: [-6, -2], y: [2, 6]}}
  block14: {box: {x: [-6, -2], y: [6, 10]}}
  block20: {box: {x: [-2, 2], y: [-10, -6]}}
  block21: {box: {x: [-2, 2], y: [-6, -2]}}
  block22: {box: {x: [-2, 2], y: [-2, 2]}}
  block23: {box: {x: [-2, 2], y: [2, 6]}}
  block24: {box: {x: [-2, 2], y: [6, 10]}}
  block30: {box: {x: [2, 6], y: [-10, -6]}}
  block31: {box: {x: [2, 6], y: [-6, -2]}}
  block32: {box: {x: [2, 6], y: [-2, 2]}}
  block33: {box: {x: [2, 6], y: [2, 6]}}
  block34: {box: {x: [2, 6], y: [6, 10]}}
  block40: {box: {x: [6, 10], y: [-10, -6]}}
  block41: {box: {x: [6, 10], y: [-6, -2]}}
  block42: {box: {x: [6, 10], y: [-2, 2]}}
  block43: {box: {x: [6, 10], y: [2, 6]}}
  block44: {box: {x: [6, 10], y: [6, 10]}}
fields: [u]
definitions:
  a: >-
    46.11728185*inside(block00) + 0.5973282398*inside(block01) + 0.2922707008*inside(block02)
    + 1.262764328*inside(block03) + 0.1445619574*inside(block04) + 12.71814938*inside(block10)
    + 1.469752866*inside(block11) + 82.58022927*inside(block12) + 0.2361176441*inside(block13)
    + 0.321257529*inside(block14) + 0.9870683202*inside(block20) + 9.056933162*inside(block21)
    + 87.93603553*inside(block22) + 0.1319132005*inside(block23) + 66.24847848*inside(block24)
    + 6.940130414*inside(block30) + 1.714366237*inside(block31) + 1.882943944*inside(block32)
    + 0.4777548053*inside(block33) + 12.26775752*inside(block34) + 65.95315788*inside(block40)
    + 22.76514322*inside(block41) + 5.149506314*inside(block42) + 10.51729678*inside(block43)
    + 6.485008303*inside(block44)
  f0: >-
    -0.5391451339*inside(block00) - 0.377679882*inside(block01) + 0.9593886704*inside(block02)
    + 0.239579229*inside(block03) + 0.5298502749*inside(block04) - 0.8754224821*inside(block10)
    + 0.9200585931*inside(block11) + 0.2302176181*inside(block12) + 0.1264190998*inside(block13)
    - 0.8055525847*inside(block14) + 0.3118253908*inside(block20) - 0.1239761265*inside(block21)
    + 0.7558861905*inside(block22) - 0.05690805649*inside(block23) - 0.968497743*inside(block24)
    - 0.4054804886*inside(block30) + 0.8928609404*inside(block31) + 0.4394579459*inside(block32)
    - 0.8037995612*inside(block33) + 0.5087799884*inside(block34) + 0.6356459774*inside(block40)
    - 0.4348195748*inside(block41) - 0.8323420891*inside(block42) - 0.7788386072*inside(block43)
    + 0.1785787115*inside(block44)
  # One sine product spans all blocks here, so every other block's amplitude has the opposite of PINNacle's sign.
  f1: >-
    -0.8293750991*inside(block00) - 0.1142821964*inside(block01) + 0.5864437429*inside(block02)
    + 0.9370950282*inside(block03) + 0.4247310664*inside(block04) - 0.4779174219*inside(block10)
    - 0.3690794062*inside(block11) - 0.3396281444*inside(block12) + 0.3241248028*inside(block13)
    - 0.2652650223*inside(block14) + 0.6630159896*inside(block20) + 0.07972028705*inside(block21)
    - 0.7603944603*inside(block22) - 0.1051315031*inside(block23) - 0.05864701654*inside(block24)
    - 0.07613801587*inside(block30) - 0.1860199698*inside(block31) - 0.04905802666*inside(block32)
    - 0.4134108402*inside(block33) - 0.2248058365*inside(block34) - 0.7825124246*inside(block40)
    + 0.6358456144*inside(block41) + 0.8846090061*inside(block42) - 0.6774740623*inside(block43)
    - 0.9848308394*inside(block44)
equations: [-div(a*grad(u)) = f0 + f1*sin(pi*(x + 10)/4)*sin(pi*(y + 10)/4)]
conditions:
  - diff(u, normal) + u = 0 at boundary
