"""s·exp(r/s) ≤ t with s > 0, for the entries (r, s, t), and its limits at s = 0."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from kernelopt.balls import Ball
from kernelopt.form.cones.base import Cones, Cuts, Springs, bent_along, bisected, entrywise_cuts

# The square of exp ρ is within float64 up to this ρ.
STEEPEST_RAY = 300.0


class ExponentialCones(Cones):
    name = "exponential"
    constraint_names = ("ExpCone",)

    def contains(self, y: Ball) -> np.ndarray:
        r, s, t = y[:, 0], y[:, 1], y[:, 2]
        (_, least_s, least_t), (most_r, most_s, _) = y.lower.T, y.upper.T
        # s·log(t/s) is concave in s, so it is least at an end. At s = 0 it is 0.
        ends = [y.of(np.where(end > 0, end, 1.0)) for end in (least_s, most_s)]
        holds = [(end * (t / end).log() - r).lower >= 0 for end in ends]
        at_ends = np.where([least_s > 0, most_s > 0], holds, most_r <= 0).all(axis=0)
        return (s.lower >= 0) & (least_t >= 0) & at_ends

    def dual_conditions(self) -> list[tuple[Cones, sp.csr_array | None]]:
        """(u, v, w) is in the dual when (u - v, -u, w) is in the cone."""
        mixing = np.array([[1.0, -1, 0], [-1, 0, 0], [0, 0, 1]])
        return [(self, sp.csr_array(sp.kron(mixing, sp.eye_array(self.count), format="csr")))]

    @property
    def interior(self) -> np.ndarray:
        return np.array([-1.0, 1.0, 1.0])

    @np.errstate(all="ignore")
    def cuts(self, y: np.ndarray) -> Cuts:
        """The tangents along the rays (ρ, 1, exp ρ) that r, or t, would give; and the two faces."""
        r, s, t = y.T
        tangents = []
        for rho in (r / s, np.log(t / s)):
            rho = np.nan_to_num(np.where(s > 0, rho, 0.0)).clip(-STEEPEST_RAY, STEEPEST_RAY)
            tangents.append(np.column_stack([-np.ones(len(y)), rho - 1, np.exp(-rho)]))
        return entrywise_cuts(*tangents, *(np.tile(face, (len(y), 1)) for face in np.eye(3)[1:]))

    def _nearest(self, y: np.ndarray) -> np.ndarray:
        r, s, t = y.T
        limit = STEEPEST_RAY
        low = np.clip(np.where(r > 0, 1 - s / r, -limit), -limit, limit)
        high = np.clip(np.where(s > 0, r / s, limit), -limit, limit)
        high = np.maximum(high, low)

        def excess(rho: np.ndarray) -> np.ndarray:
            # y splits into multiples of the ray and of its normal; their heights must add up to t.
            along, across = (rho - 1) * r + s, r - rho * s
            return along * np.exp(rho) - across * np.exp(-rho) - (rho * (rho - 1) + 1) * t

        rho = bisected(excess, low, high)
        ray = np.column_stack([rho, np.ones_like(rho), np.exp(rho)])
        ray /= np.linalg.norm(ray, axis=1, keepdims=True)
        candidates = np.stack(
            [
                np.maximum(np.sum(y * ray, axis=1, keepdims=True), 0) * ray,
                # Where exp ρ is out of range, the cone's surface is flat to within rounding.
                np.column_stack([np.minimum(r, 0), np.zeros_like(s), np.maximum(t, 0)]),
                np.column_stack([r, s, np.maximum(t, s * np.exp(r / s))]),
            ]
        )
        is_inside = (s > 0) & (s * np.exp(r / s) <= t)
        is_flat = (s > 0) & (rho <= -limit + 1)
        is_edge = ((r <= 0) & (s <= 0)) | (rho >= limit - 1)
        is_polar = (r > 0) & (r * np.exp(s / r - 1) <= -t)
        chosen = candidates[np.select([is_inside | is_flat, is_edge], [2, 1], 0), np.arange(len(y))]
        return np.where(is_polar[:, None], 0.0, chosen)

    def springs(self, g: np.ndarray, z: np.ndarray, noise: np.ndarray) -> Springs:
        r, s, _ = g.T
        root = np.column_stack([np.ones(len(g)), -r / s, np.zeros(len(g))])
        return bent_along(z, np.sqrt(np.abs(z[:, :1] / s[:, None])) * root, s > noise[:, 1])

    def constraint(self, cp: Any, rows: Any) -> Any:
        table = cp.reshape(rows, self.shape, order="F")
        return cp.ExpCone(table[:, 0], table[:, 1], table[:, 2])

    def dual_constraint(self, cp: Any, z: Any) -> Any:
        return cp.rel_entr(-z[:, 0], z[:, 2]) <= z[:, 1] - z[:, 0]

    def clarabel_cones(self, clarabel: Any) -> list[Any]:
        return [clarabel.ExponentialConeT()] * self.count
