"""The working-set route, for programs whose dual has bounds and a few coupling rows.

It reads the standard form alone, and never holds the Gram matrix.
"""

from kernelopt.solving.working_set.reading import suitable_box
from kernelopt.solving.working_set.route import working_set_route

__all__ = ["suitable_box", "working_set_route"]
