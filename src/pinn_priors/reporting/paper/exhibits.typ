// Tables and figures: the generated ones, and the style of any other.
#import "numbers.typ": *

#let ruled(columns, header, rows) = {
  set par(justify: false, leading: 0.4em)
  text(size: 8pt, hyphenate: false, table(
    columns: columns,
    align: left,
    inset: (x: 4pt, y: 3pt),
    stroke: (x, y) => (bottom: if y == 0 { 0.6pt } else { 0.3pt + luma(210) }),
    table.header(..header.map(strong)),
    ..rows.flatten().map(cell => table.cell(breakable: false, cell)),
  ))
}

// Wrap `body` in a figure with `caption` and the label `name`. If `long`, it may break across pages.
#let captioned(name, caption, body, long: false) = {
  show figure: set block(breakable: long)
  set figure(placement: none) if long
  show figure.caption: it => if long { block(sticky: true, it) } else { it }
  [#figure(body, caption: caption) #label(name)]
}

// A table with more rows may break across pages.
#let MAX-UNBROKEN-ROWS = 12

// Render the `header` and `rows` of a generated table, with numbers such as 1.2e-3 as powers of ten.
#let _format-csv-table(header, rows) = {
  show regex("\b\d\.?\d*e-?\d+\b"): match => {
    let (mantissa, exponent) = match.text.split("e")
    box[#mantissa×10#super(typographic: false, size: 0.7em, exponent.replace("-", "−"))]
  }
  show regex("\[\S+, \S+\]"): box
  if header.slice(0, 2) != ("Claim", "Evidence") { ruled(header.len(), header, rows) } else {
    set par(spacing: 0.8em)
    ruled((1.3fr, 3fr, 0.85fr, 1.3fr).slice(0, header.len()), header, rows.map(((claim, evidence, verdict, ..rest)) => {
      (claim, evidence.split("\n").join(parbreak()), strong(verdict), rest)
    }))
  }
}

// The figure or table reports/figures/NAME.png or reports/tables/NAME.csv, which @NAME then refers to.
#let exhibit(name, caption: auto, width: 100%) = {
  let (directory, stem) = resolve-key(name)
  let entry = catalogue.exhibits.find(entry => entry.name == name)
  let image-path = directory + "reports/figures/" + stem + ".png"
  let csv-path = directory + "reports/tables/" + stem + ".csv"
  let caption = if caption != auto { caption } else if entry != none { entry.caption } else { raw(name) }
  if (entry != none and entry.table) or csv-path in study.files {
    let (header, ..rows) = csv("/" + csv-path).map(row => row.map(cell => cell.trim(regex("^'"))))
    captioned(name, caption, _format-csv-table(header, rows), long: rows.len() > MAX-UNBROKEN-ROWS or stem == "claims")
  } else if entry != none or image-path in study.files {
    captioned(name, caption, image("/" + image-path, width: width, alt: if entry != none { entry.caption } else { name }))
  } else {
    captioned(name, caption, mark-outdated("there is no figure or table " + name)[no figure or table: #name])
  }
}

// Return references such as "Tables 4 to 6 and Figure 2" to `entries`, which are numbered consecutively.
#let format-references(entries) = listed(for (kind, is-table) in (Table: true, Figure: false) {
  let numbers = entries.filter(entry => entry.table == is-table).map(entry => ref(label(entry.name), supplement: none))
  if numbers.len() > 2 { ([#(kind)s~#numbers.first() to #numbers.last()],) } else if numbers.len() > 0 {
    ([#kind#if numbers.len() > 1 [s]~#listed(numbers)],)
  }
})
