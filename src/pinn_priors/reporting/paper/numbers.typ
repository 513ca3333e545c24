// Every number is read by its key in reports/metrics.json. A key "name:..." refers to studies/name.
// A missing key stops the generated report. In a study's own article it leaves a red mark.
#let catalogue = json("/catalogue.json")
#let study = json("/study.json")
#let rules = catalogue.rules
#let claims = study.claims

// Return the directory of the study that the metric or exhibit `key` belongs to, and its name within that study.
#let resolve-key(key) = {
  let (study-name, ..remainder) = key.split(":")
  if remainder == () { ("", key) } else { ("studies/" + study-name + "/", remainder.join(":")) }
}
#let _metrics = ("": json("/reports/metrics.json")) + for file in study.files {
  if file.starts-with("studies/") and file.ends-with("/reports/metrics.json") {
    ((file.trim("reports/metrics.json", at: end)): json("/" + file))
  }
}
#let _get-metric(key, default) = {
  let (directory, name) = resolve-key(key)
  _metrics.at(directory, default: (:)).at(name, default: default)
}

// Show `body` in red, and record `warning` for the build to print.
#let mark-outdated(warning, body) = [#metadata(warning)<outdated>#text(fill: rgb("b00020"))[\[#body\]]]
#let _mark-missing(key) = mark-outdated("there is no result " + key)[no result: #key.split(".").join("." + sym.zws)]

#let has(..keys) = keys.pos().all(key => _get-metric(key, none) != none)
#let value(key) = {
  let in-article = sys.inputs.at("document", default: none) == "article"
  assert(in-article or _get-metric(key, auto) != auto, message: "reports/metrics.json has no key " + key)
  _get-metric(key, none)
}
#let _format-metric(key, format) = {
  if value(key) != none { format(value(key)) } else if _get-metric(key, auto) == auto { _mark-missing(key) } else [undefined]
}

#let format-fixed(x, decimals) = {
  let (whole, ..rest) = str(calc.round(x, digits: decimals)).split(".")
  if decimals == 0 { whole } else { whole + "." + (rest.at(0, default: "") + "0" * decimals).slice(0, decimals) }
}
#let format-number(x, digits: 3) = {
  if type(x) != float or x == 0 { return str(x) }
  let exponent = calc.floor(calc.log(calc.abs(x)))
  if exponent >= -2 and exponent < 4 { return format-fixed(x, calc.max(0, digits - 1 - exponent)) }
  let mantissa = calc.round(x / calc.pow(10.0, exponent), digits: 1)
  if calc.abs(mantissa) >= 10 {
    mantissa /= 10
    exponent += 1
  }
  box($#format-fixed(mantissa, 1) times 10^(#exponent)$)
}
#let n(key, digits: 3) = _format-metric(key, x => format-number(x, digits: digits))
#let percent(key) = _format-metric(key, x => if calc.abs(x) < 0.1 [#format-number(100 * x, digits: 2)%] else [#calc.round(100 * x)%])

// Return the significant digits for the ratio under `key`. One close to 1 needs more.
#let select-digits(key) = if has(key) and calc.abs(value(key) - 1) < 0.002 { 5 } else { 3 }
#let format-interval(key, digits: 3) = [95% interval #n(key + ".low", digits: digits) to #n(key + ".high", digits: digits)]
#let with-interval(key, name, digits: 3) = {
  n(key + "." + name, digits: digits)
  if has(key + ".low", key + ".high") [ (#format-interval(key, digits: digits))]
}

// Format the range of the values under `keys`, each end by `format`.
#let span(keys, format: key => n(key, digits: select-digits(key))) = {
  let sorted-keys = keys.filter(key => has(key)).sorted(key: value)
  if sorted-keys != () { (sorted-keys.first(), sorted-keys.last()).map(format).dedup().join[ to ] } else if keys != () { n(keys.first()) }
}
#let listed(items) = items.join(", ", last: " and ")

// The verb for each computed direction of an effect.
#let EFFECT-VERBS = (
  higher: "raises",
  lower: "lowers",
  similar: "makes no material difference to",
  unclear: "has no clear effect on",
)
#let moves(key) = _format-metric(key + ".direction", direction => EFFECT-VERBS.at(direction))
#let format-seed-count(count) = [#if count < rules.most_seeds [about] else [at least] #count seeds]
#let effect(key, noun) = {
  [#moves(key) #noun: the ratio is #with-interval(key, "ratio", digits: select-digits(key + ".ratio"))]
  if has(key + ".seeds_needed") [, and a verdict would take #format-seed-count(value(key + ".seeds_needed"))]
}

#let format-verdict(key) = if value(key).starts-with("depends") { value(key) } else [is #value(key)]
#let _describe-current-value(key) = {
  let subject = key.split(".").slice(0, -1).join(".")
  let suffix = key.split(".").last()
  let claim = if subject != none and subject.starts-with("claims.") { study.claims.at(subject.slice(7), default: none) }
  if not has(key) [this study has no result #raw(key)] else if suffix == "verdict" and claim != none {
    ["#claim.text" #format-verdict(key)]
  } else if suffix == "direction" {
    [#raw(subject) is #value(key), with a ratio of #with-interval(subject, "ratio")]
  } else [#raw(key) is #n(key)]
}

// Return `sentence` if every key in `conditions` has the given value, has one of the listed values, or satisfies the
// given predicate. Otherwise show the current values in red.
#let tied(conditions, sentence) = {
  let satisfies(x, expected) = if type(expected) == function { expected(x) } else { x in (expected,).flatten() }
  let violated-keys = conditions.keys().filter(key => not (has(key) and satisfies(value(key), conditions.at(key))))
  if violated-keys == () { return sentence }
  let states = violated-keys.map(key => key + if has(key) { ", now " + str(value(key)) } else { ", now missing" })
  mark-outdated("a sentence rests on " + states.join(" and "))[A sentence here no longer holds. Now #listed(violated-keys.map(_describe-current-value)).]
}
