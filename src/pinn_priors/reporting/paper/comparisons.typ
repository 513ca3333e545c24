// Sentences that compare networks or arms. They take their direction from computed verdicts, and `detail`
// says which ratios they quote.
#import "cases.typ": *

// The levels of `detail`.
#let EVERY-RATIO = 2
#let DECIDED-RATIOS = 1
#let WORDS-ONLY = 0

#let _format-ratios(ratios) = if ratios.len() > 1 [ (ratios #span(ratios.map(key => key + ".ratio")))] else {
  let key = ratios.first()
  let digits = select-digits(ratios.first() + ".ratio")
  [ (ratio #n(key + ".ratio", digits: digits)#if has(key + ".low") [, #format-interval(key, digits: digits)])]
}

#let _get-outcome(key) = if not has(key + ".ratio") { "void" } else if not has(key + ".low") { "single" } else { value(key + ".direction") }
#let _is-quoted(key, detail) = _get-outcome(key) != "void" and detail >= if _get-outcome(key) == "unclear" { EVERY-RATIO } else { DECIDED-RATIOS }

// Return a predicate such as "lowers the error for a, and raises it for b", from `pairs` of a case and a ratio's key.
#let _format-predicate(pairs, cases, detail) = {
  let phrases = EFFECT-VERBS + (single: "has too few seeds for a verdict on", void: "has too few completed runs for a verdict on")
  let outcomes = ("lower", "higher", "similar", "unclear", "single", "void").filter(outcome => pairs.any(((_, key)) => _get-outcome(key) == outcome))
  let parts = outcomes.enumerate().map(((index, outcome)) => {
    let matching-pairs = pairs.filter(((_, key)) => _get-outcome(key) == outcome)
    [#phrases.at(outcome) #if index == 0 [the #get-metric-noun(pairs.first().first())] else [it]#format-subset(matching-pairs.map(pair => pair.first()), cases)]
    if _is-quoted(matching-pairs.first().last(), detail) { _format-ratios(matching-pairs.map(pair => pair.last())) }
  })
  parts.join([, ], last: [, and ])
}

// Return a clause for each of `subjects`. Those with the same outcomes share one, in which each has its own ratios.
#let _format-clauses(subjects, detail) = {
  let format-without-ratios(subject) = _format-predicate(subject.pairs, subject.cases, WORDS-ONLY)
  subjects.dedup(key: format-without-ratios).map(first => {
    let group = subjects.filter(subject => format-without-ratios(subject) == format-without-ratios(first))
    if group.len() == 1 { return [#format-name(first.name) #_format-predicate(first.pairs, first.cases, detail)] }
    let list-quoted-keys(subject) = subject.pairs.map(pair => pair.last()).filter(key => _is-quoted(key, detail)).map(key => key + ".ratio")
    let names = group.map(subject => [#format-name(subject.name)#if list-quoted-keys(subject) != () [ (ratio #span(list-quoted-keys(subject)))]])
    [each of #listed(names) #format-without-ratios(first)]
  }).join[; ]
}

// Compare each network with the first of its role.
#let compare-networks(cases, detail) = {
  let contrasts = cases.map(case => case.effects.map(contrast => contrast + (case: case))).flatten()
  for first in contrasts.dedup(key: contrast => (contrast.role, contrast.against)) {
    let group = contrasts.filter(contrast => (contrast.role, contrast.against) == (first.role, first.against))
    let subjects = group.map(contrast => contrast.network).dedup().map(name => {
      (name: name, cases: cases, pairs: group.filter(contrast => contrast.network == name).map(contrast => (contrast.case, contrast.key)))
    })
    [In place of #format-name(first.against)#if first.case.controls [ as #first.role network], #_format-clauses(subjects, detail). ]
  }
}

// Without an arm `base` there are no ratios, and only the ranking of the medians can be stated.
#let _describe-ranking(cases) = {
  let get-median-key(cell) = (cell.key, cell.case.metric, "median").join(".")
  let ranked = list-cells(filter-by-metric(cases, cases.first().metric)).filter(cell => has(get-median-key(cell))).sorted(key: cell => value(get-median-key(cell)))
  let format-cell(cell) = [#format-subset((cell.case,), cases)#if cell.case.pairings.len() > 1 [ with #format-model(cell.case, cell.pairing)] (#n(get-median-key(cell)))]
  if ranked.len() > 1 [
    The median #get-metric-noun(cases.first()) is lowest#format-cell(ranked.first()) and highest#format-cell(ranked.last()), but no
    difference is tested without an arm `base`.
  ]
}

// Compare each arm with the arm `base`.
#let compare-arms(cases, detail) = {
  let all-arms = cases.map(case => case.arm).dedup().map(name => {
    let arm-cases = cases.filter(case => case.arm == name)
    let pairs = arm-cases.map(case => (case, case.key + ".over_base." + case.metric)).filter(pair => has(pair.last() + ".direction"))
    (name: name, cases: pairs.map(pair => pair.first()), pairs: pairs, has-failed: has-only-failed-runs(arm-cases))
  })
  let compared-arms = all-arms.filter(arm => arm.pairs != () and not arm.has-failed)
  let failed-arms = all-arms.filter(arm => arm.has-failed)
  let is-pooled = cases.any(case => case.pairings.len() > 1)
  if compared-arms != () [Against the arm #format-name("base")#if is-pooled [, and averaged over the networks], #_format-clauses(compared-arms, detail). ]
  if all-arms.len() > 1 and all-arms.all(arm => arm.name != "base") { _describe-ranking(cases) }
  if failed-arms != () and detail != EVERY-RATIO [Every run of #listed(failed-arms.map(arm => format-name(arm.name))) broke down. ]
}
