// The study's cases, grouped into sections, and the display names of their components.
#import "numbers.typ": *

#let description = json("/setup.json")

// The cases of each experiment and problem.
#let sections = catalogue.cases.dedup(key: case => (case.experiment, case.problem)).map(first => {
  catalogue.cases.filter(case => (case.experiment, case.problem) == (first.experiment, first.problem))
})

// Return the display name of `name`. One in lower case is emphasized, to set it apart from the sentence.
#let format-name(name) = {
  let display-name = description.names.at(name)
  if display-name == lower(display-name) and name not in study.names { emph(display-name) } else { display-name }
}
#let is-classical(case) = case.method == "elements"
#let format-model(case, pairing) = if is-classical(case) [the classical elements] else { pairing.split("/").map(format-name).join[ \/ ] }
#let has-several(cases, label) = cases.dedup(key: case => case.at(label)).len() > 1
#let format-count(count, noun) = [#count #noun#if count != 1 [s]]

#let get-metric-noun(case) = (energy: "energy", relative_l2: "error", fresh_residual: "residual").at(case.metric)

// Return a cell for each pairing in each of `cases`, with the prefix of its metric keys.
#let list-cells(cases) = () + for case in cases {
  let pairings = if is-classical(case) { case.pairings.slice(0, 1) } else { case.pairings }
  pairings.map(pairing => (case: case, pairing: pairing, key: case.key + "." + pairing))
}
#let list-keys(cases, suffix) = list-cells(cases).map(cell => cell.key + "." + suffix)
#let list-median-keys(cases, metric) = list-keys(cases, metric + ".median").filter(key => has(key))
#let count-runs(cases, counter-name) = {
  let keys = cases.map(case => case.pairings.map(pairing => (case.key, pairing, counter-name).join("."))).flatten()
  keys.filter(key => has(key)).map(value).sum(default: 0)
}

#let has-only-failed-runs(cases) = count-runs(cases, "failed") == count-runs(cases, "runs")
#let filter-by-metric(cases, metric) = cases.filter(case => case.metric == metric)

// A sentence names up to this many cases or networks, and summarizes more.
#let MAX-NAMED-CASES = 6

// Return the swept values of `subset`, as in "β = 1 to 4 and 9". A range is three or more consecutive values of `all-cases`.
#let _format-swept-values(subset, all-cases) = {
  let list-values(cases) = cases.map(case => case.words.split(" = ").last()).sorted(key: float)
  let selected = list-values(subset)
  let ranges = ((),)
  for swept-value in list-values(all-cases) { if swept-value in selected { ranges.last().push(swept-value) } else { ranges.push(()) } }
  let parts = ranges.map(consecutive => if consecutive.len() > 2 [#consecutive.first() to #consecutive.last()] else { consecutive }).flatten()
  [#subset.first().words.split(" = ").first()~=~#listed(parts)]
}

// Return a phrase such as " for β = 2 and 10" that identifies `subset`, or none if it is all of `cases`.
#let format-subset(subset, cases) = {
  let arm-labels = subset.map(case => case.arm).dedup().map(arm => {
    let (arm-subset, arm-cases) = (subset, cases).map(group => group.filter(case => case.arm == arm))
    if arm-subset.len() == arm-cases.len() { format-name(arm) } else [#if has-several(cases, "arm") [#format-name(arm) at ]#_format-swept-values(arm-subset, arm-cases)]
  })
  if subset.len() == cases.len() { none } else if arm-labels.len() > MAX-NAMED-CASES [ in #subset.len() of #cases.len() cases] else if (
    has-several(cases, "arm")
  ) [ in the arm#if arm-labels.len() > 1 [s] #listed(arm-labels)] else [ for #listed(arm-labels)]
}
