"""The terms that a standard form keeps whole, in place of cones. One class to a kind."""

from kernelopt.form.losses.base import Condition, Hessian, Loss, diagonal
from kernelopt.form.losses.binary_entropy import BinaryEntropy
from kernelopt.form.losses.entropy import Entropy
from kernelopt.form.losses.exponential import Exp
from kernelopt.form.losses.log_sum_exp import LogSumExp
from kernelopt.form.losses.logarithm import Logarithm
from kernelopt.form.losses.power import AbsolutePower, LowPower, PositivePartPower
from kernelopt.form.losses.relative_entropy import RelativeEntropy
from kernelopt.form.losses.softplus import Softplus
from kernelopt.form.losses.squares import Squares

__all__ = [
    "AbsolutePower",
    "BinaryEntropy",
    "Condition",
    "Entropy",
    "Exp",
    "Hessian",
    "LogSumExp",
    "Logarithm",
    "Loss",
    "LowPower",
    "PositivePartPower",
    "RelativeEntropy",
    "Softplus",
    "Squares",
    "diagonal",
]
