"""The look that all the plots share. No meaning is carried by colour alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, "#CC79A7", "#56B4E9", "#000000")
INK, GREY = "#222222", "#888888"

# The negative class, then the positive one.
CLASS_STYLES: tuple[dict[str, Any], ...] = (
    {"color": BLUE, "marker": "o", "s": 16, "linewidths": 0},
    {"color": VERMILION, "marker": "^", "s": 22, "linewidths": 0},
)


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        return plt.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
    return ax


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def legend(ax: Axes, handles: Sequence[Artist]) -> None:
    """Matplotlib would drop a label that starts with _, and typeset one that holds two $."""
    box = ax.legend(handles, ["label"] * len(handles), fontsize="small", framealpha=0.65)
    for text, handle in zip(box.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), parse_math=False)


def mark_support(ax: Axes, xy: np.ndarray, free: np.ndarray, bounded: np.ndarray) -> list[Artist]:
    """Ring the free support vectors and box the bounded ones."""
    kinds: list[tuple[np.ndarray, str, dict[str, Any]]] = [
        (free, "free support vectors", {"marker": "o", "s": 95, "edgecolors": INK, "lw": 1.3}),
        (bounded, "bounded support vectors", {"marker": "s", "s": 60, "edgecolors": GREY}),
    ]
    return [
        ax.scatter(*xy[rows].T, facecolors="none", label=label, zorder=4, **style)
        for rows, label, style in kinds
        if rows.size
    ]
