// The placeholder for an article that Typst failed to compile.
#import "layout.typ": paper
#show: paper.with(title: [The article could not be typeset])

The study's results are unaffected, and `reports/supplement.pdf` reports on them. Typst says:

#raw(sys.inputs.reason, block: true)
