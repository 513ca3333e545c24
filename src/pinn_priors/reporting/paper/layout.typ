// The page layout, for the generated report and for a study's own article: `#show: paper.with(title: ...)`.
#let paper(title: none, authors: none, abstract: none, body) = {
  set document(title: title, date: none)
  set page(paper: "a4", margin: (x: 1.9cm, y: 2cm), numbering: "1")
  set text(size: 10pt, lang: "en", region: "gb")
  set par(justify: true)
  set heading(numbering: "1.1")
  set place(clearance: 1.8em)
  show heading: set block(above: 1.5em, below: 0.8em)
  show figure: set block(above: 1.5em, below: 1.5em)
  show raw: set text(size: 8.5pt)
  show figure.caption: set text(size: 8.5pt)
  show figure.where(kind: table): set figure.caption(position: top)
  align(center)[
    #par(justify: false, text(15pt, strong(title)))

    #authors
  ]
  if abstract != none { pad(x: 1cm, top: 0.5em)[*Abstract.* #abstract] }
  body
}
