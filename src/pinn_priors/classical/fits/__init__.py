"""Classical models of a fit's data, and the reference fit over them."""
