// A section of the results: what was run, what came out, and the conclusion.
#import "findings.typ": *
#import "exhibits.typ": exhibit, format-references

#let _describe-design(cases) = {
  let first = cases.first()
  let model-labels = list-cells(cases).map(cell => format-model(cell.case, cell.pairing)).dedup()
  let seed-counts = cases.map(case => case.seeds).dedup()
  let sweep = cases.filter(case => case.case != "").map(case => case.words.split(" = ")).dedup().sorted(key: parts => float(parts.last()))
  [#if has-several(catalogue.cases, "experiment") [The experiment #emph(description.names.at(first.experiment)) solves] else [We solve] #format-name(first.problem)]
  if sweep != () [ for #sweep.first().first()~=~#if sweep.len() > MAX-NAMED-CASES [#sweep.first().last() to #sweep.last().last() (#sweep.len() values)] else {
    listed(sweep.map(parts => parts.last()))
  }]
  let (states, controls) = (0, -1).map(role => list-cells(cases).map(cell => cell.pairing.split("/").at(role)).dedup())
  let join-alternatives(names) = names.map(format-name).join(", ", last: " or ")
  if not first.controls or cases.any(is-classical) [ with #listed(model-labels), on ] else if states == controls [
    with #join-alternatives(states) for the states and for the control, on
  ] else [ with #join-alternatives(states) for the states and #join-alternatives(controls) for the control, on ]
  [#if seed-counts.len() > 1 [up to ]#format-count(calc.max(..seed-counts), "seed")#if list-cells(cases).len() > 1 [ each]. ]
  for (experiment, problem, arm, changes) in description.arms {
    let is-redundant = changes == (:) or (changes.len() == 1 and arm in description.networks)
    if (experiment, problem) == (first.experiment, first.problem) and not is-redundant [
      The arm #format-name(arm) sets #listed(changes.pairs().map(((key, setting)) => key + " to " + setting)).
    ]
  }
  let elements = cases.filter(is-classical)
  let networks = cases.filter(case => case.method in ("solve", "network"))
  if elements != () [The runs#format-subset(elements, cases) use the classical method `elements`, so their results say nothing about networks. ]
  if networks != () [The runs#format-subset(networks, cases) train every weight of a network, by the recipe of `solve`. ]
}

// State how the networks of `cases` were matched and tuned, which a reader needs before any ratio.
#let _describe-fairness(cases) = {
  let filter-cells(suffix) = list-cells(cases).filter(cell => has(cell.key + "." + suffix))
  let get-cell-value(cell, suffix) = value(cell.key + "." + suffix)
  let format-cell-subset(subset) = format-subset(subset.map(cell => cell.case).dedup(), cases)
  let format-models(subset) = listed(subset.map(cell => format-model(cell.case, cell.pairing)).dedup())
  for criterion in filter-cells("matched_by").map(cell => get-cell-value(cell, "matched_by")).dedup() {
    let subset = filter-cells("matched_by").filter(cell => get-cell-value(cell, "matched_by") == criterion)
    let (criterion-label, suffix, unit) = (weights: ("weight count", "state_weights", "weights"), compute: ("counted compute", "steps", "steps")).at(criterion)
    [The networks#format-cell-subset(subset) are matched by #criterion-label (#span(subset.map(cell => cell.key + "." + suffix)) #unit). ]
  }
  let tuned = filter-cells("tuned.winner")
  let edge-cells = filter-cells("tuned.edge").filter(cell => get-cell-value(cell, "tuned.edge") != "")
  if tuned != () [
    Settings#format-cell-subset(tuned) were tuned for #format-models(tuned) on #format-count(calc.min(..tuned.map(cell => get-cell-value(cell, "tuned.seeds"))), "seed") that no comparison uses.
    #for metric in tuned.map(cell => get-cell-value(cell, "tuned.metric")).dedup() [
      The winner has the least median of the metric "#catalogue.metrics.at(metric, default: metric)"#if metric in catalogue.metrics and metric.ends-with(regex("_l2|_error|_ratio")) and metric != "terminal_error" [, which looks at the reference].
    ]
    #if edge-cells == () [No winner lies at the grid's edge.] else [
      It lies at the grid's edge for #format-models(edge-cells)#format-cell-subset(edge-cells), so a wider grid may do better.
    ]
  ]
}

// The text quotes this many quantities. Their table has all.
#let MAX-NAMED-QUANTITIES = 3

#let _describe-details(cases) = {
  let first = cases.first()
  let scored = filter-by-metric(cases, "relative_l2")
  if list-median-keys(cases, "energy") != () and list-median-keys(cases, "cost_error") != () [The median energy is #format-medians(filter-by-metric(cases, "energy"), "energy"). ]
  let parametric = scored.filter(case => case.parametric)
  if list-median-keys(parametric, "worst_l2") != () [
    At values of the parameters that training did not see, the worst error is #span(list-median-keys(parametric, "worst_l2")).
  ]
  if list-median-keys(scored, "unknowns_error") != () [
    That of the unknowns is #format-medians(scored, "unknowns_error").
  ]
  let quantities = cases.map(case => case.quantities).flatten().dedup()
  for quantity in quantities.slice(0, calc.min(quantities.len(), MAX-NAMED-QUANTITIES)) {
    let references = cases.map(case => case.key + ".reference.quantities." + quantity.name).filter(key => has(key))
    let format-value(key) = n(key, digits: 5)
    if list-median-keys(cases, quantity.value) != () [
      The quantity #emph(quantity.name) has the median #format-medians(cases, quantity.value, format: format-value)#if references != () [, where the reference has #span(references, format: format-value)].
    ]
  }
  let limited = scored.filter(case => count-runs((case,), "limited_by_reference") > 0)
  if limited != () [
    The score is limited by the reference#format-subset(limited, cases), whose own error is #span(limited.map(case => case.key + ".reference.error")).
  ]
  let reasons = filter-by-metric(cases, "fresh_residual").map(case => value(case.key + ".reference.method")).dedup()
  if reasons != () [The classical solver gave #reasons.map(reason => reason.trim(".", at: end)).join("; "). ]
  let variance-key = first.key + ".variance." + first.metric
  let both-vary = first.effects.dedup(key: contrast => contrast.role).len() == 2
  if cases.len() == 1 and both-vary and has(variance-key + ".state") and first.effects.any(contrast => value(contrast.key + ".direction") != "similar") [
    The state network accounts for #percent(variance-key + ".state") of the variance of the log #get-metric-noun(first), the control
    network for #percent(variance-key + ".control") and the seed for #percent(variance-key + ".seed").
  ]
  let across-arms-key = (first.experiment, first.problem, "variance_across_arms", first.metric).join(".")
  if has(across-arms-key + ".network") [
    Of the variance of the log #get-metric-noun(first), #percent(across-arms-key + ".network") lies between networks, #percent(across-arms-key + ".arm")
    between arms, #percent(across-arms-key + ".interaction") in their interaction and #percent(across-arms-key + ".seed") between seeds.
  ]
}

#let _describe-uncertainty(cases) = {
  let ratios = (
    networks: cases.map(case => case.effects.map(contrast => contrast.key)).flatten(),
    arms: cases.map(case => case.key + ".over_base." + case.metric),
  )
  for (compared, ratio-keys) in ratios {
    let counts = ratio-keys.filter(key => has(key + ".comparisons", key + ".low")).map(key => key + ".comparisons")
    if counts != () [The intervals between #compared are corrected for #span(counts) comparisons (Bonferroni). ]
  }
  let seed-counts = ratios.values().flatten().map(key => key + ".seeds_needed").filter(key => has(key)).map(value).sorted()
  if seed-counts != () [
    Settling #if seed-counts.len() == 1 [the unclear effect] else [an unclear effect] would take
    #if seed-counts.first() == seed-counts.last() { format-seed-count(seed-counts.first()) } else [from about #seed-counts.first() to #if seed-counts.last() >= rules.most_seeds [over] #seed-counts.last() seeds].
  ]
}

// Return a sentence such as "3 of 9 runs failed: 1 broke down and 2 ended with an error above 0.1."
#let describe-failures(runs, broken, inaccurate, where: none) = {
  let kinds = (if broken > 0 [broke down#where], if inaccurate > 0 [ended with an error above #rules.fails])
  let parts = (broken, inaccurate).zip(kinds).filter(pair => pair.last() != none)
  if parts == () [No run failed. ] else [
    Of #format-count(runs, "run"), #(broken + inaccurate) failed: #listed(parts.map(((count, phrase)) => [#if parts.len() > 1 [#count] else if count > 1 [they] else [it] #phrase])).
  ]
}

#let _describe-warnings(cases) = {
  let broken = cases.filter(case => case.failures != ())
  let kinds = cases.map(case => case.failures).flatten().dedup()
  describe-failures(..("runs", "failed", "inaccurate").map(counter-name => count-runs(cases, counter-name)), where: [ (#kinds.join(", "))#format-subset(broken, cases)])
  if "overfitted" in kinds [An overfitted run meets the dynamics only at its points, and breaks them in between. ]
  let filter-by-reason(reason) = cases.filter(case => reason in case.unfinished)
  let above = filter-by-reason("above the minimum")
  let falling = filter-by-reason("still falling")
  if above != () [The median loss#format-subset(above, cases) is #span(list-median-keys(above, "loss_ratio")) times the loss minimiser's. ]
  if falling != () [The loss was still falling when the steps ran out in #format-count(count-runs(falling, "unfinished"), "run")#format-subset(falling, cases). ]
}

#let select-entries(cases, section-name) = catalogue.exhibits.filter(entry => {
  (entry.experiment, entry.problem, entry.place) == (cases.first().experiment, cases.first().problem, section-name)
})

#let render-section(cases) = {
  let (body, appendix) = ("body", "appendix").map(section-name => select-entries(cases, section-name))
  let comparisons = compare-networks(cases, EVERY-RATIO) + compare-arms(cases, EVERY-RATIO) + _describe-uncertainty(cases)
  [
    #_describe-design(cases)#_describe-fairness(cases)

    #if not has-only-failed-runs(cases) { describe-results(cases, EVERY-RATIO) + _describe-details(cases) }#_describe-warnings(cases)
    #if comparisons != none { parbreak() + comparisons }
    #if body != () [See #format-references(body)#if appendix != () [, and in the appendix #format-references(appendix)].] else if (
      appendix != ()
    ) [The appendix has #format-references(appendix).]

    #body.map(entry => exhibit(entry.name)).join()

    *Conclusion.* #describe-findings(cases, WORDS-ONLY)#describe-unfinished(cases)
  ]
}
