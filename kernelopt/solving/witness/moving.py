"""The last resort for rows with no interior: move their constants, within their rounding."""

from dataclasses import replace

import numpy as np

from kernelopt.certify.check import displacement
from kernelopt.certify.witness import Move, Witness, WitnessPoint

# Directions that shift a point by more than this share of its units show that it is undecided.
SETTLED_SHIFT = 1e-9


def with_moved_rows(point: WitnessPoint) -> WitnessPoint:
    """The point with the constants of its failing rows moved, if that makes it feasible."""
    found = _moved(point)
    if found.is_feasible or point.witness.directions is None or displacement(point) > SETTLED_SHIFT:
        return found
    # An equation that repeats others gathers their rounding too, so all of them are moved.
    found = _moved(WitnessPoint(point.side, Witness(step_to(point), point.witness.stages)))
    return found if found.is_feasible else point


def step_to(point: WitnessPoint) -> Move:
    vectors = {k: change.mid for k, change in point.changes.items()}
    return Move(point.shift.mid * ~point.side.is_value, vectors)


def _moved(point: WitnessPoint) -> WitnessPoint:
    side, moved = point.side, dict[int, float]()
    for (_, cones, at, have_data), inside in zip(side.conditions, point.is_inside, strict=True):
        if inside.all():
            continue
        rows = cones.table(np.arange(at.start, at.stop))[~inside]
        if not have_data or (at.stop <= side.slopes.stop and not side.moving_sizes[rows].all()):
            return point
        amounts = cones.interior * side.rounding[rows]
        if cones.is_linear:
            amounts = np.minimum(amounts, -2 * point.image.lower[rows])
        moved |= dict(zip(rows.ravel().tolist(), amounts.ravel().tolist(), strict=True))
    found = WitnessPoint(side, replace(point.witness, moved=moved)) if moved else point
    return found if found.is_feasible else point
