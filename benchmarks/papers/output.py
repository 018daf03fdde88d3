"""Tables in Markdown on standard output, and plots in a folder."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def table(title: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in (head, ["---"] * len(head), *rows):
        print(
            "|",
            " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row),
            "|",
            flush=True,
        )


@contextmanager
def plot(file: Path, title: str, x: str, y: str) -> Iterator[Axes]:
    figure = Figure((5.2, 3.2), layout="constrained")
    panel = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    yield panel
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(alpha=0.25)
    if panel.get_legend_handles_labels()[0]:
        panel.legend(frameon=False, fontsize="small")
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=90)
