"""What passes between the routes and the certificate."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelopt.modeling.span import Vector

DEFAULT_TOL = 1e-8


@dataclass(frozen=True, eq=False)
class Point:
    """A form's variables x with the multipliers z of its rows and mu of its losses.

    `vectors` has one entry a block: a function's w, or the multiplier of an expansion.
    `radius_prices` holds the multiplier of each block's radius, by the block's position.
    """

    x: np.ndarray
    z: np.ndarray
    mu: np.ndarray
    vectors: tuple[Vector, ...] = ()
    radius_prices: Mapping[int, float] = field(default_factory=dict)
    # How far a further Newton step would move w, relative to w, where a route measures that.
    uncertainty: float | None = None


@dataclass(frozen=True)
class Request:
    """The arguments of one call to `solve`."""

    solver: str | None = None
    tol: float = DEFAULT_TOL
    refine: bool = True
    verbose: bool = False
    deadline: float = np.inf
    options: Mapping[str, Any] = field(default_factory=dict)
    # Shared by the solves of a path, which differ in one number only.
    path_state: dict[str, Any] | None = None

    @property
    def warm(self) -> dict[str, Any]:
        """Where routes leave their last state and start from it. Only a path keeps it."""
        return {} if self.path_state is None else self.path_state

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def is_late(self) -> bool:
        return self.seconds_left <= 0


@dataclass(frozen=True, eq=False)
class Candidate:
    """A point that a route offers for certification.

    A raw point is a back end's own. It has no exact zeros, so its support vectors and the interval
    of its intercept are read from its `refined` twin.
    """

    point: Point
    route: str
    is_raw: bool = False
    refined: Point | None = None
    # Only rounding is left in it, so no other route could do better.
    is_final: bool = False
