// The sentences on one section's results. They depend on its structure, never on its name.
#import "comparisons.typ": *

#let _classify-accuracy(cell) = {
  let key = cell.key + ".relative_l2.median"
  let classify-error(error) = if error > rules.fails { "fail" } else if error < rules.accurate { "accurate" } else { "rough" }
  if not has(key) { return "fail" }
  let reference-error = value(cell.case.key + ".reference.error")
  if classify-error(value(key) - reference-error) == classify-error(value(key) + reference-error) { classify-error(value(key)) } else { "unknown" }
}

// State which networks are accurate in which of `cases`. Networks with the same outcomes share a clause.
#let describe-accuracy(cases) = {
  let cases = cases.filter(case => not has-only-failed-runs(cases.filter(other => other.arm == case.arm)))
  let scored = filter-by-metric(cases, "relative_l2")
  let predicates = (
    accurate: ("is accurate", "are accurate"),
    rough: ("is only roughly right", "are only roughly right"),
    fail: ("fails", "fail"),
    unknown: ("is beyond what the reference can grade", "are beyond what the reference can grade"),
  )
  let graded-cells = list-cells(scored).map(cell => cell + (model-label: format-model(cell.case, cell.pairing), grade: _classify-accuracy(cell)))
  let models = graded-cells.map(cell => cell.model-label).dedup().map(label => {
    (name: label, outcome: graded-cells.filter(cell => cell.model-label == label).map(cell => (cell.case, cell.grade)))
  })
  let clauses = models.dedup(key: model => model.outcome).map(first => {
    let model-names = models.filter(model => model.outcome == first.outcome).map(model => model.name)
    let is-plural = model-names.len() > 1 or is-classical(first.outcome.first().first())
    let parts = for (grade, forms) in predicates {
      let graded-cases = first.outcome.filter(pair => pair.last() == grade).map(pair => pair.first())
      let is-every-case = graded-cases.len() == cases.len() and cases.len() > 1
      if graded-cases != () { ([#forms.at(int(is-plural))#if is-every-case [ in every case] else { format-subset(graded-cases, cases) }],) }
    }
    [#listed(model-names) #parts.join([, ], last: [, and ])]
  })
  if clauses != () [By the median error, #clauses.join[; ]. ]
}

// Format the medians of `metric`: as "0.1 with a and 0.2 with b" for a few networks in one case, else as a range.
#let format-medians(cases, metric, format: n) = {
  let available-cells = list-cells(cases).filter(cell => has(cell.key + "." + metric + ".median"))
  if cases.len() > 1 or available-cells.len() > MAX-NAMED-CASES { return span(list-median-keys(cases, metric), format: format) }
  listed(available-cells.map(cell => [#format(cell.key + "." + metric + ".median") with #format-model(cell.case, cell.pairing)]))
}

#let _compare-with-optimum(cases) = {
  let cost-is-energy = cases.all(case => {
    let (cost, energy) = ("cost", "energy").map(name => case.key + ".optimum." + name)
    has(cost, energy) and calc.abs(value(cost) - value(energy)) < 1e-3 * value(energy)
  })
  if cost-is-energy and list-median-keys(cases, "energy_ratio") != () [
    The controls use #span(list-median-keys(cases, "energy_ratio")) times the optimal energy#if (
      list-median-keys(cases, "energy_ratio").any(key => value(key) < 1 / rules.margin)
    ) [, and can use less than it only by missing a condition].
  ] else if list-median-keys(cases, "cost_error") != () [
    The cost of the controls lies #span(list-median-keys(cases, "cost_error"), format: percent) from the optimal one.
  ] else [The controls have a median energy of #format-medians(cases, "energy"). ]
  if list-median-keys(cases, "terminal_miss") != () [Under them the true dynamics miss the target by #span(list-median-keys(cases, "terminal_miss")). ]
}

// State how close the runs of `cases` are to the optimum or the reference, at the level `detail`.
#let describe-results(cases, detail) = {
  let (controlled, scored, unscored) = ("energy", "relative_l2", "fresh_residual").map(metric => filter-by-metric(cases, metric))
  if list-median-keys(controlled, "energy") != () { _compare-with-optimum(controlled) }
  if detail != WORDS-ONLY and list-median-keys(scored, "relative_l2") != () [The median error is #format-medians(scored, "relative_l2"). ]
  if detail == WORDS-ONLY { describe-accuracy(cases) }
  if list-median-keys(unscored, "estimated_error") != () [
    There is no reference#format-subset(unscored, cases), so the error is estimated#if detail != WORDS-ONLY [: #format-medians(unscored, "estimated_error")].
  ] else if list-median-keys(unscored, "fresh_residual") != () [
    There is no reference#format-subset(unscored, cases), so only the residual is known#if detail != WORDS-ONLY [: #format-medians(unscored, "fresh_residual")].
  ]
  let untrusted-count = count-runs(cases, "untrusted")
  if untrusted-count > 0 [The error estimate is untrusted in #format-count(untrusted-count, "run"). ]
}

// Return a caveat if training was unfinished in any run of `cases`.
#let describe-unfinished(cases) = {
  let unfinished-count = count-runs(cases, "unfinished")
  let completed-count = count-runs(cases, "runs") - count-runs(cases, "failed")
  let quantifier = if unfinished-count < completed-count [#unfinished-count of the #completed-count] else if unfinished-count > 1 [all #unfinished-count] else [the one]
  if unfinished-count > 0 [
    Training was unfinished in #quantifier completed run#if completed-count > 1 [s], so this need not hold at convergence.
  ]
}

#let describe-findings(cases, detail) = if has-only-failed-runs(cases) [
  Every run broke down, so there is nothing to compare.
] else {
  if detail != WORDS-ONLY { describe-results(cases, detail) }
  compare-networks(cases, detail)
  compare-arms(cases, detail)
  if detail == WORDS-ONLY { describe-results(cases, detail) } else if count-runs(cases, "inaccurate") > 0 { describe-accuracy(cases) }
}

// For an article: the generated sentences on one experiment, which stay correct when its settings change.
#let findings(experiment, problem: none) = {
  let matching-sections = sections.filter(cases => cases.first().experiment == experiment and problem in (none, cases.first().problem))
  if matching-sections == () { mark-outdated("there is no experiment " + experiment)[no result: #experiment] }
  for cases in matching-sections [#if matching-sections.len() > 1 [*#format-name(cases.first().problem).* ]#describe-findings(cases, EVERY-RATIO)#describe-unfinished(cases)]
}
