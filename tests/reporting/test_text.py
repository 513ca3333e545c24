"""A user's text is shown literally in tables and figures, and never interpreted as markup."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from pinn_priors.reporting.figures import style
from pinn_priors.reporting.figures.comparison import plot_comparison
from pinn_priors.reporting.tables.formatting import Table


def test_a_spreadsheet_gets_no_formulas_but_keeps_its_numbers():
    formulas = ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "\t=1"]
    literals = ["-3.50", "-1.2e-3\n[-2.00, 1.00]", "a=b"]
    (row,) = csv.reader(io.StringIO(Table(formulas + literals, []).to_csv()))
    assert row == [f"'{cell}" for cell in formulas] + literals


@pytest.mark.parametrize(
    "text", ["[a](b)", "![a](b)", "[1, 2](b)", "_mine_ __a__", "~~a~~", "&amp;", "a|b <i> *c* `d` \\"]
)
def test_markdown_shows_the_text_as_written(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(Table([text], []).to_markdown())
    (cell,) = (token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell.children] == [("text", text)]


def test_markdown_gets_no_formulas_or_bare_links_and_stays_readable():
    cells = Table(["$5 or $6", "https://example.org", "fourier_kan", "1.0 [0.9, 1.1]"], []).to_markdown()
    assert cells.startswith(r"| \$5 or \$6 | https\://example.org | fourier_kan | 1.0 [0.9, 1.1] |")


def test_a_name_with_a_leading_underscore_is_in_the_legend():
    colors = style.assign_colors(["_mine", "mlp"])
    figure, ((panel,),) = style.create_grid(1, 1, 2)
    for name, color in colors.items():
        style.draw_seed_band(panel, np.arange(2), np.ones((1, 2)), name, color)
    runs = pd.DataFrame({"maker": list(colors), "variant": ["a", "b"], "energy": [1.0, 2.0]})
    for result in (style.add_legend(figure), plot_comparison(runs, colors, ("energy",))):
        assert [text.get_text() for text in result.legends[0].get_texts()] == list(colors)


@pytest.mark.parametrize(("final_loss", "scale"), [(0.1, "log"), (-3.5, "linear")])
def test_a_negative_loss_stays_in_view(final_loss, scale):
    _, ((panel,),) = style.create_grid(1, 1, 2)
    panel.plot([1, 2], [10, final_loss])
    style.configure_step_axes(panel)
    style.expand_y_to_decades(panel)
    assert panel.get_yscale() == scale
    assert panel.get_ylim()[0] <= final_loss
