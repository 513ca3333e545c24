"""Select the figures of an experiment's solutions, from the coordinates of their fields."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from pinn_priors.aggregation.run_table import RunStore, list_run_rows
from pinn_priors.metrics.spectral_bias import LEARNED_ERROR_THRESHOLD
from pinn_priors.reporting.figures.fields import (
    MAP_ROWS_PER_PAGE,
    ViewPredicate,
    has_sensors,
    is_curve,
    is_mappable,
    is_multidimensional,
    load_all_views,
    load_displayed_views,
    plot_curves,
    plot_designs,
    plot_maps,
    plot_sensors,
    plot_slices,
)
from pinn_priors.reporting.figures.frequency import (
    plot_band_error_maps,
    plot_final_band_errors,
    plot_octave_steps,
)
from pinn_priors.reporting.figures.phase_portraits import is_planar, plot_phase_portraits
from pinn_priors.reporting.figures.style import Colors
from pinn_priors.reporting.figures.training import select_loss_items
from pinn_priors.reporting.selection.pagination import (
    paginate_facets,
    paginate_figure,
    select_finished_runs,
    select_median_runs,
)
from pinn_priors.reporting.selection.report_item import (
    APPENDIX,
    BODY,
    FILES,
    MEDIAN_SEED_NOTE,
    SEED_BAND_NOTE,
    ReportItem,
)
from pinn_priors.reporting.text.display_names import join_words

_BAND_ERROR_TITLE = "The error per octave"
_BAND_ERROR_NOTE = (
    "It is relative to the reference's content in that octave, taken as at least 0.1% of the whole. "
)
_OCTAVE_STEPS_NOTE = (
    f"Then its error first falls under {LEARNED_ERROR_THRESHOLD:g}. "
    "One above the dotted line was not learned in time. "
)

CURVES_PER_PAGE = 20
"""Five rows of four panels."""

SLICE_ROWS_PER_PAGE = 8
"""A row has the slices of one field of one run."""

PHASE_PORTRAITS_PER_PAGE = 20
"""Four rows of five panels."""

BAND_MAPS_PER_PAGE = 12
"""Four rows of three panels."""


def select_field_items(runs: pd.DataFrame, store: RunStore, colors: Colors) -> Iterator[ReportItem]:
    """Yield report items (lazy figure and caption) of solutions, errors per frequency octave and losses.

    The table `runs` covers one experiment and problem, `store` has its results, and `colors` maps network
    labels to colors. Runs with parameters get their own figures. Every figure but that of the losses
    needs a tensor grid, and omits the runs that were scored on other points.
    """
    tables = [store.read_reference_grid(run) for run in list_run_rows(runs)]
    has_grid = pd.Series([table.has_grid for table in tables], runs.index, bool)
    is_parametric = pd.Series([bool(table.members) for table in tables], runs.index, bool)
    parametric_runs = runs[has_grid & is_parametric]
    if not parametric_runs.empty:
        yield from _select_design_items(parametric_runs, store)
    single_problem_runs = runs[has_grid & ~is_parametric]
    if not select_finished_runs(single_problem_runs).empty:
        yield from _select_solution_items(single_problem_runs, store)
        yield from _select_frequency_items(single_problem_runs, store, colors)
    yield from select_loss_items(runs, store, colors)


def _build_solution_note(runs: pd.DataFrame, store: RunStore) -> str:
    """Return caption text that says the median seed is shown, and whether any of `runs` lacks a reference.

    `runs` has a row per run, and `store` their reference solutions.
    """
    lacks_reference = [store.read_reference_grid(run).values is None for run in list_run_rows(runs)]
    if all(lacks_reference):
        return f"{MEDIAN_SEED_NOTE} There is no reference."
    if any(lacks_reference):
        return f"{MEDIAN_SEED_NOTE} Some cases have no reference."
    return MEDIAN_SEED_NOTE


def _select_design_items(runs: pd.DataFrame, store: RunStore) -> Iterator[ReportItem]:
    """Return an iterator of report items that plot the first field for unseen problem parameters.

    The table `runs` has runs that were trained on a problem with parameters, with results in `store`.
    """
    table = store.read_reference_grid(list_run_rows(runs)[0])
    title = f"The field {table.problem.names[0]} at unseen values of the parameters"
    if table.values is not None:
        title += ", best to worst"
    item = ReportItem("members", Figure, title, _build_solution_note(runs, store), BODY, APPENDIX)
    return paginate_figure(item, runs, partial(plot_designs, store=store), 1)


def _paginate_views(
    item: ReportItem,
    runs: pd.DataFrame,
    store: RunStore,
    plot: Callable[..., Figure],
    predicate: ViewPredicate,
    views_per_page: int,
) -> Iterator[ReportItem]:
    """Yield a copy of the report `item` for each page of a figure of the fields that `predicate` accepts.

    `plot(page_runs, store=store)` draws a page, with up to `views_per_page` fields of the table `runs`.
    Nothing is yielded if no field is accepted, and a figure of over half a page goes to the appendix.
    """
    median_runs = select_median_runs(select_finished_runs(runs))
    views = load_displayed_views(median_runs[0], store, predicate)
    if not views:
        return
    note = _build_solution_note(runs, store)
    field_count = len(load_all_views(median_runs[0], store, predicate))
    if len(views) < field_count:
        note += f" Of {field_count} fields only {join_words([view.name for view in views])} are drawn."
    item = item._replace(note=note)
    if item.primary_section == BODY and 2 * len(median_runs) * len(views) > views_per_page:
        item = item._replace(primary_section=APPENDIX)
    yield from paginate_figure(item, runs, partial(plot, store=store), views_per_page // len(views))


def _select_solution_items(runs: pd.DataFrame, store: RunStore) -> Iterator[ReportItem]:
    """Yield report items for those plots of the solution that apply to the table `runs`, read from `store`.

    They are color maps, slices, curves, comparisons with measurements, and phase portraits.
    """
    median_runs = select_median_runs(select_finished_runs(runs))
    item = ReportItem("maps", Figure, "The solution as maps", "", BODY, APPENDIX)
    yield from _paginate_views(item, runs, store, plot_maps, is_mappable, MAP_ROWS_PER_PAGE)

    has_maps = bool(load_displayed_views(median_runs[0], store, is_mappable))
    primary_section = FILES if has_maps and len(median_runs) > SLICE_ROWS_PER_PAGE else APPENDIX
    secondary_section = FILES if has_maps else APPENDIX
    item = ReportItem("profiles", Figure, "Slices of the solution", "", primary_section, secondary_section)
    yield from _paginate_views(item, runs, store, plot_slices, is_multidimensional, SLICE_ROWS_PER_PAGE)

    item = ReportItem("solutions", Figure, "The solution as curves", "", BODY, APPENDIX)
    yield from _paginate_views(item, runs, store, plot_curves, is_curve, CURVES_PER_PAGE)

    item = ReportItem("data", Figure, "The solution where it was measured", "", BODY, APPENDIX)
    is_observed = partial(has_sensors, median_runs[0], store=store)
    yield from _paginate_views(item, runs, store, plot_sensors, is_observed, CURVES_PER_PAGE)

    if all(is_planar(store.read_reference_grid(run)) for run in median_runs):
        title = "Phase portraits, with the flow's direction"
        item = ReportItem("phase", Figure, title, _build_solution_note(runs, store), APPENDIX, FILES)
        plot = partial(plot_phase_portraits, store=store)
        yield from paginate_figure(item, runs, plot, PHASE_PORTRAITS_PER_PAGE)


def _select_frequency_items(runs: pd.DataFrame, store: RunStore, colors: Colors) -> Iterator[ReportItem]:
    """Yield report items that plot the error per frequency octave, during training and at its end.

    `runs` has a row per run, `store` their results, and `colors` maps network labels to colors.
    """
    snapshot_counts = pd.Series(
        [len(store.read_curves(run).get("band_errors", ())) for run in list_run_rows(runs)], runs.index
    )
    # Failed runs stay in, so that the captions can name them.
    is_failed = runs["status"] != "finished"
    history_runs = runs[is_failed | (snapshot_counts > 1)]
    snapshot_runs = runs[is_failed | (snapshot_counts > 0)]

    item = ReportItem(
        "bands", Figure, _BAND_ERROR_TITLE, _BAND_ERROR_NOTE + MEDIAN_SEED_NOTE, APPENDIX, FILES
    )
    yield from paginate_figure(
        item, history_runs, partial(plot_band_error_maps, store=store), BAND_MAPS_PER_PAGE
    )

    note = _OCTAVE_STEPS_NOTE + SEED_BAND_NOTE
    item = ReportItem("octaves", Figure, "The steps to learn each octave", note, FILES, FILES)
    yield from paginate_facets(item, history_runs, partial(plot_octave_steps, store=store), colors)

    section = FILES if (snapshot_counts > 1).any() else APPENDIX
    item = ReportItem(
        "frequencies", Figure, _BAND_ERROR_TITLE, _BAND_ERROR_NOTE + SEED_BAND_NOTE, section, FILES
    )
    yield from paginate_facets(item, snapshot_runs, partial(plot_final_band_errors, store=store), colors)
