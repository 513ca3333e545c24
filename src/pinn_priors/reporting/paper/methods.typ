// The appendix on methods, with only what this study's cases need.
#import "cases.typ": *
#import "exhibits.typ": exhibit
#import "settings.typ": networks-table, training-tables

#let any-case-has(flag) = catalogue.cases.any(case => case.at(flag))
#let uses-metric(metric) = catalogue.cases.any(case => case.metric == metric)

*Loss.*
#if uses-metric("energy") [
  A control problem has one network for the states $x$ and one for the controls $u$. The two
  together are a _pairing_, written state \/ control. With the cost $J$, they minimize
  $
    w_"dynamics" "mean" |x' - f(t, x, u)|^2 + w_"initial" |x(0) - x_0|^2 + w_"terminal" |x(T) - x_T|^2 + w_"cost" J + w_"smoothness" integral |u'|^2 dif t.
  $
  A seed gives a network the same initial weights in every pairing.
]
#if uses-metric("relative_l2") or uses-metric("fresh_residual") or any-case-has("general") [
  #if uses-metric("energy") [In any other problem one] else [One] network gives all fields#if catalogue.cases.any(case => case.controls and case.general) [, and a second one the controls].
  Each equation and condition has a residual $r$, its left side less its right. With $R(S)$ the mean over the region $S$ of
  the sum of $r^2$ for all that hold there, the loss is
  $
    w_"dynamics" R("interior") + w_"initial" R("start") + w_"terminal" R("end") + w_"boundary" limits("mean")_"other faces" R("face"),
  $
  without the terms that a problem lacks.
  #if any-case-has("general") [
    A point counts as a face. An inequality $r <= 0$ adds $w_"bounds"$ times the mean of $max(r, 0)^2$. A periodic coordinate
    needs no term, because the network sees only its cosine and sine.
  ]
  #if any-case-has("shaped") [
    Any other location of a condition, such as the surface of a shape, counts as a face too. Interfaces and conditions on integrals add their own residuals.
  ]
  #if catalogue.cases.any(case => case.controls and case.general) [
    Controls $u$ with the cost $J$ add $w_"cost" J + w_"smoothness" integral |nabla u|^2$.
  ]
  #if any-case-has("density") [For a density, a weight `mass` penalizes a drift of its integral, and `spectrum` the start's error per frequency.]
  #if any-case-has("parametric") [A problem's _parameters_ are further inputs of the network.]
]
#if any-case-has("fitted") [The sum of the squared misfits of the data is a cost $J$, and adds $w_"cost" J$.]
The tables below give every weight $w$ and every other setting.

#if any-case-has("scaled") [
  *Scaling.* Scaling to order one maps each
  coordinate to $[-1, 1]$, and writes each field as an offset plus a size times the network's output. It divides each
  residual by how much that changes when the fields do by their sizes. All of these are estimated from the problem's
  statement alone. Losses and residuals are reported in those units, and errors in the problem's own.
]

#if catalogue.cases.any(is-classical) [
  *Elements.* The method `elements` has neither a network nor this loss. It is a classical spectral element
  method, with Legendre polynomials on adaptive windows.
]

*References and metrics.* No network sees a reference solution. @references has the method of each.
#if uses-metric("energy") [
  We judge a control against the _optimum_, from the controllability Gramian where that applies and from direct
  collocation with IPOPT otherwise. We also compute the _loss minimiser_, which minimizes the PINN loss over all functions. It is unique for linear
  dynamics with a strictly convex cost, so there a run with a higher loss is unfinished and not another solution.
  The _energy_ is the integral of the squared controls. _Smoothness_ is $integral |u'|^2 dif t$, so a larger value means a rougher control. The _RMS frequency_ is
  $sqrt("smoothness" slash "energy") slash 2 pi$, and the _FFT centroid_ the magnitude-weighted mean frequency of the sampled
  control. The _terminal error_ is the state network's own distance from the target. The _integrated miss_ is that
  of the true dynamics under the learned control.
]
#if uses-metric("relative_l2") [
  The _error_ is the relative L2 distance from the reference, in the worst field. A field that stays away from zero is
  measured from its value nearest to zero, so that an offset hides nothing. _Accurate_ means an error under
  #rules.accurate. The _worst error_ is that of the worst snapshot in time#if any-case-has("parametric") [, or of the worst design, which is one value of each parameter]. An error under #rules.resolved times the reference's own is
  _limited by the reference_: the reference is too coarse to measure it.
  #if any-case-has("shaped") [With finite elements as the reference, the error is the larger of those on a uniform grid within the geometry and on the quadrature points of their mesh.]
  #if catalogue.cases.any(case => case.quantities != ()) [
    The error of a _quantity_ is relative to the reference's value, or to a tenth of its typical magnitude if that value is smaller.
    #if any-case-has("parametric") [With parameters, its value is that at their midpoints, and its error is that of the worst design.]
  ]
]
#if uses-metric("fresh_residual") [
  Where there is no reference we report the equations' mean squared _residual_ on random points that training did not
  see. It is no error: a wrong solution can have a small residual.
]
#if has("study.untrusted") [
  The _estimated error_ needs no reference: it is the correction that the equations, linearized at the solution, require.
  An estimate that fails its own checks is _untrusted_. It ranks worst in a median, and leaves a ratio undecided.
]

*Failed and unfinished runs.* A run _breaks down_ if its loss diverges, its solver gives up, or it meets the dynamics
only at its points. It then enters no statistic.
#if uses-metric("relative_l2") [
  A run that completes with an error above #rules.fails is _inaccurate_, and stays in the statistics. Both count as _failed_.
] else [It counts as _failed_.]
A completed run is _unfinished_ if
#if uses-metric("energy") [its loss is over #rules.far_above times the minimiser's or, where there is none, if]
it ran out of steps while its loss still fell by a factor of #rules.fall over the last quarter of them. A rate that
decays to zero can hide such a fall.

#if has("study.shortcut_drift") and value("study.shortcut_drift") > 0 [
  *Shortcut.* Where it can, training evaluates a network on fewer nodes than the loss has points, compares loss and
  gradient with the exact ones at intervals, and redoes a stretch that has drifted. The largest relative drift that
  any run kept was #n("study.shortcut_drift").
]

*Statistics.* A comparison uses the log ratio, paired by seed, and its 95% $t$ interval. An effect is material, and a claim
supported, if the interval lies wholly beyond a factor of #rules.margin in the claimed direction. The claim is not supported if it lies wholly
short of that, and inconclusive otherwise. A threshold tested on fewer than three seeds is only reproduced, or not, in one
run. A metric that is not positive is compared by its difference, relative to its size.
Where several networks or arms are each compared with the first, the intervals are
widened to hold together (Bonferroni). A claim is stated beforehand, and its interval is not.

#networks-table
#catalogue.exhibits.filter(entry => entry.name in ("architectures", "references")).map(entry => exhibit(entry.name)).join()
#training-tables
