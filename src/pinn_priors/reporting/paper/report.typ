// The generated report of any study: its findings first, and the methods in an appendix.
#import "cases.typ": *
#import "exhibits.typ": exhibit
#import "findings.typ": DECIDED-RATIOS, describe-findings
#import "layout.typ": paper
#import "results.typ": select-entries, describe-failures, render-section
#import "settings.typ": problem

// The title counts the networks or problems if there are more.
#let MAX-TITLE-NAMES = 3
// The number of sections, and of claims, that the abstract describes.
#let MAX-ABSTRACT-ITEMS = 3

#let problems = sections.map(cases => cases.first().problem).dedup()
#let networks = description.networks.keys()
#let supplement = "paper/article.typ" in study.files
#let get-study-count(counter-name) = value("study." + counter-name)
#let format-heading(cases) = {
  let (experiment, problem, ..) = cases.first()
  let title = study.experiments.at(experiment).at("title", default: none)
  let has-one-problem = sections.filter(other => other.first().experiment == experiment).len() == 1
  let label = if title in (none, "") { description.names.at(experiment) } else { title }
  if has-one-problem and (label == title or experiment == problem) { label } else { label + " (" + description.names.at(problem) + ")" }
}

#let title = {
  let summarize-names(names, noun) = if names.len() <= MAX-TITLE-NAMES { listed(names.map(format-name)) } else [#names.len() #noun]
  if supplement [Supplement: ]
  if networks == () [Classical spectral elements] else [Physics-informed training of #summarize-names(networks, "networks")]
  [ on #summarize-names(problems, "problems")]
}

#let describe-claim(name) = {
  let key = "claims." + name
  let pooled = range(study.claims.at(name).checks.len()).map(index => key + ".check" + str(index + 1) + ".pooled").filter(key => has(key))
  let failed = (".failed", ".inaccurate").filter(suffix => has(key + suffix)).map(suffix => value(key + suffix)).sum()
  let caveats = (
    if pooled != () [pooled over #value(pooled.first())],
    if failed > 0 [#failed of its #n(key + ".runs") runs failed],
    if has(key + ".unfinished") [#n(key + ".unfinished") of its #n(key + ".runs") runs are unfinished],
  ).filter(part => part != none)
  [The claim "#study.claims.at(name).text" #format-verdict(key + ".verdict")#if caveats != () [ (#caveats.join[; ])]. ]
}

#let abstract = {
  if networks == () [We solve #listed(problems.map(format-name)) by classical spectral elements. ] else [
    We #if networks.len() > 1 [compare #listed(networks.map(format-name)) as physics-informed networks] else [
      train #format-name(networks.first()) as a physics-informed network] on #listed(problems.map(format-name))#if (
      list-cells(catalogue.cases).all(cell => has(cell.key + ".matched_by"))
    ) [, at equal #listed(list-keys(catalogue.cases, "matched_by").map(key => (weights: "size", compute: "compute").at(value(key))).dedup())]#if (
      list-cells(catalogue.cases).all(cell => has(cell.key + ".tuned.winner"))
    ) [, each with its own tuned settings].
  ]
  for cases in sections.slice(0, calc.min(MAX-ABSTRACT-ITEMS, sections.len())) [
    #if sections.len() > 1 [#parbreak() *#format-heading(cases)#if not format-heading(cases).ends-with(regex("[?.!]")) [.]*]
    #describe-findings(cases, DECIDED-RATIOS)
  ]
  if sections.len() > 1 { parbreak() }
  if sections.len() > MAX-ABSTRACT-ITEMS [@results has #format-count(sections.len() - MAX-ABSTRACT-ITEMS, "more comparison"). ]
  if study.claims.len() <= MAX-ABSTRACT-ITEMS { study.claims.keys().map(describe-claim).join() } else [@claims decides #study.claims.len() claims. ]
  describe-failures(get-study-count("runs"), get-study-count("failed"), get-study-count("inaccurate"))
  if get-study-count("unfinished") > 0 [
    Training was unfinished in #format-count(get-study-count("unfinished"), "run"), so more of it may change these findings.
  ]
}

#show: paper.with(title: title, abstract: abstract)

= Problems

#problems.map(problem).join()

= Results <results>

#for (index, cases) in sections.enumerate() {
  let experiment = cases.first().experiment
  if sections.len() > 1 [== #format-heading(cases)]
  if index == 0 or sections.at(index - 1).first().experiment != experiment {
    [#study.experiments.at(experiment).at("description", default: none) ]
  }
  render-section(cases)
}

#if study.claims != (:) [
  = Claims

  Each claim in @claims takes the verdict of its weakest check. A comparison is supported if its 95% interval lies
  wholly beyond a factor of #rules.margin in the claimed direction.

  #exhibit("claims")
]

= Limits

The intervals cover the choice of seed and nothing else: a different scaling, learning rate or horizon may
change an effect. With few seeds they are wide and rest on log-normal errors.
#if catalogue.cases.any(case => case.effects != () and not has(case.key + "." + case.pairings.first() + ".matched_by")) [
  Networks that were not matched may differ in size (@architectures).
]
#if catalogue.cases.any(case => case.effects != () and not list-keys((case,), "tuned.winner").any(key => has(key))) [
  Networks that were not tuned share one recipe, which may suit some better than others.
]
#if catalogue.cases.any(case => case.metric == "energy") [
  For nonlinear dynamics the optimum and the loss minimiser are local ones.
]
The folder `reports/` holds further figures and tables, and `pinn-priors trace` leads from a number to its runs.

#counter(heading).update(0)
#set heading(numbering: (..levels) => "Appendix " + numbering("A:", ..levels))

= Methods

#include "methods.typ"

#let appendix-entries = sections.map(cases => select-entries(cases, "appendix")).flatten()
#if appendix-entries != () [
  = Further tables and figures

  #appendix-entries.sorted(key: entry => not entry.table).map(entry => exhibit(entry.name)).join()
]
