"""A replay as one self-contained HTML page: the figures, the ROC curve, the learning curve, the scores."""

import io
from collections.abc import Callable
from html import escape

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, StrMethodFormatter

from spamd.replay.measures import Results
from spamd.verdict import REQUIRED

_HAM, _SPAM = "#1f6feb", "#d1495b"
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Replay of {title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1c2128; max-width: 70rem; margin: 2rem auto;
  padding: 0 1rem }}
h1 {{ margin: 0; overflow-wrap: anywhere }} h2 {{ font-size: 1.1rem; margin: 0 }}
p, td:last-child {{ color: #59636e }} p {{ margin: .2rem 0 .6rem }}
main {{ display: grid; gap: 2rem; grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr));
  margin-top: 1.5rem }}
table {{ border-collapse: collapse; width: 100%; font-size: .875rem; font-variant-numeric: tabular-nums }}
th, td {{ border-bottom: 1px solid #e4e8ec; padding: .3rem .4rem; text-align: left; font-weight: normal }}
td {{ white-space: nowrap }}
td:nth-child(2) {{ text-align: right; font-weight: 600 }} svg {{ width: 100%; height: auto }}
</style>
<h1>Replay of {title}</h1><p>{conditions}</p>
<main><section><h2>Figures</h2><table>{rows}</table></section>{charts}</main></html>
"""


def render(results: Results, rows: list[tuple[str, str, str]], title: str, conditions: str) -> str:
    charts = [
        ("Learning curve", "Errors so far. A flat line is a stretch without errors.", _learning_curve),
        (
            "Scores",
            "Messages by score, on a logarithmic scale. The dashed line is the threshold.",
            _histograms,
        ),
    ]
    if results.spam.any() and not results.spam.all():
        charts.insert(
            0, ("ROC curve", "The errors at every threshold. The dot is the one in use.", _roc_curve)
        )
    return _PAGE.format(
        title=escape(title),
        conditions=escape(conditions),
        rows="".join("<tr><th>{}</th><td>{}</td><td>{}</td></tr>".format(*map(escape, row)) for row in rows),
        charts="".join(
            f"<section><h2>{heading}</h2><p>{caption}</p>{_svg(draw, results)}</section>"
            for heading, caption, draw in charts
        ),
    )


def _svg(draw: Callable[[Axes, Results], None], results: Results) -> str:
    figure = Figure(figsize=(6, 3.9), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e8ec")
    axes.set_axisbelow(True)
    draw(axes, results)
    out = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + out.getvalue().partition("<svg")[2]


def _roc_curve(axes: Axes, results: Results) -> None:
    counts = results.counts()
    # A logarithmic axis has no zero, so no errors are drawn as half of one.
    least_ham, least_spam = 0.5 / counts["ham"], 0.5 / counts["spam"]
    misfiled, missed = results.roc()
    axes.loglog(100 * misfiled.clip(least_ham), 100 * missed.clip(least_spam), color=_HAM)
    in_use = counts["ham_misfiled"] / counts["ham"], counts["spam_missed"] / counts["spam"]
    axes.plot(100 * max(in_use[0], least_ham), 100 * max(in_use[1], least_spam), "o", color=_SPAM)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}%"))
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="Ham misfiled", ylabel="Spam missed")


def _learning_curve(axes: Axes, results: Results) -> None:
    for name, colour, members in (
        ("Ham misfiled", _HAM, ~results.spam),
        ("Spam missed", _SPAM, results.spam),
    ):
        at = np.flatnonzero(results.wrong & members) + 1
        so_far = np.r_[0 : len(at) + 1, len(at)]
        axes.step(np.r_[0, at, len(members)], so_far, where="post", color=colour, label=name)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set(xlabel="Messages", ylabel="Errors")
    axes.legend(frameon=False)


def _histograms(axes: Axes, results: Results) -> None:
    bins = np.histogram_bin_edges(results.scores, 60).tolist()
    for name, colour, members in (("Ham", _HAM, ~results.spam), ("Spam", _SPAM, results.spam)):
        axes.hist(results.scores[members], bins, histtype="stepfilled", color=colour, alpha=0.6, label=name)
    axes.axvline(REQUIRED, color="#1c2128", linestyle="--", linewidth=1)
    axes.set(xlabel="Score", ylabel="Messages", yscale="log")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.legend(frameon=False)
