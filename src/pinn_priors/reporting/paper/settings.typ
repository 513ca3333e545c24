// The problems as mathematics, and every setting that the runs had.
#import "cases.typ": *
#import "exhibits.typ": captioned, ruled

#let _render-statement(lines) = {
  set par(justify: false, leading: 0.9em)
  show math.equation: set text(top-edge: "bounds", bottom-edge: "bounds")
  let typeset-formulas(formulas) = formulas.map(text => eval(text, mode: "math"))
  let render-row((heading, formulas)) = {
    let parts = typeset-formulas(formulas).map(it => $display(it)$)
    (text(9pt, heading), layout(space => parts.map(it => if measure(it).width < space.width { box(it) } else { it }).join[,#h(1.5em, weak: true) ]))
  }
  pad(left: 1em, grid(columns: (6.5em, 1fr), column-gutter: 1em, row-gutter: 0.75em, align: horizon, ..lines.map(render-row).flatten()))
}

// Render every variant of the problem `name` that the study uses.
#let problem(name) = {
  let variants = description.problems.at(name, default: ())
  if variants == () { mark-outdated("there is no problem " + name)[no problem: #name] }
  for (subset, lines) in variants {
    block(breakable: lines.map(line => line.last().len()).sum() > 40, above: 1.2em, below: 1.2em)[
      *#description.names.at(name)*#if subset != "" [, as changed in #subset#if lines == () [ by other data]]

      #_render-statement(lines)
    ]
  }
}

#let networks-table = if description.networks != (:) {
  let rows = description.networks.pairs().map(((name, keys)) => {
    let options = keys.pairs().slice(1).map(((key, setting)) => key + " " + setting)
    (description.names.at(name), keys.kind, options.join("; ", default: "–"))
  })
  captioned("networks", [The networks. Depth counts hidden layers.], ruled((auto, 1fr, 1.6fr), ("Network", "Kind", "Settings"), rows), long: true)
}

// Return the tuning, matching and initialization settings of the experiment `name` and its arms, by row heading.
#let _describe-design(name) = {
  let experiment = study.experiments.at(name)
  let arms = experiment.at("arms", default: none)
  let variants = if arms in (none, (:)) { (("", experiment),) } else { arms.pairs().map(((arm, keys)) => (arm, experiment + keys)) }
  let format-grid(tune) = tune.grid.pairs().map(((key, candidates)) => {
    key.split(".").last().replace("_", " ") + " " + candidates.map(candidate => if type(candidate) == str { candidate } else { repr(candidate) }).join(", ")
  })
  let formatters = (
    tune: ("tuned over", tune => format-grid(tune).join("; ")),
    match: ("matched by", criterion => criterion),
    curriculum: ("first weights", _ => "those of the sweep's value before"),
    start_from: ("starts from", other => description.names.at(other)),
  )
  (:) + for (key, (heading, format-setting)) in formatters {
    let applicable = variants.filter(((_, keys)) => keys.at(key, default: none) not in (none, false))
    let texts = applicable.map(((arm, keys)) => (arm, format-setting(keys.at(key))))
    let is-shared = applicable.len() == variants.len() and texts.dedup(key: pair => pair.last()).len() == 1
    let labeled-texts = texts.map(((arm, text)) => text + " (" + description.names.at(arm, default: arm) + ")")
    if applicable != () { ((heading): if is-shared { texts.first().last() } else { labeled-texts.join(", ") }) }
  }
}

// The number of experiments that fit side by side in one table.
#let MAX-EXPERIMENT-COLUMNS = 4
#let training-tables = for (index, names) in description.training.keys().chunks(MAX-EXPERIMENT-COLUMNS).enumerate() {
  let columns = names.map(name => _describe-design(name) + description.training.at(name))
  let rows = (names.map(_describe-design) + columns.sorted(key: column => -column.len())).map(column => column.keys()).flatten().dedup().map(key => (key, ..columns.map(column => column.at(key, default: "–"))))
  let caption = [How each experiment trains, defaults included. Brackets say where a value applies.]
  captioned("training-" + str(index + 1), caption, ruled(names.len() + 1, ("Setting", ..names.map(name => description.names.at(name))), rows), long: true)
}
