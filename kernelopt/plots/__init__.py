"""Pictures of solutions. Each function draws on `ax`, or on a new figure, and returns the Axes."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "kernelopt.plots needs Matplotlib; install the plot extra: pip install 'kernelopt[plot]'"
    ) from error

from kernelopt.plots.classifiers import boundary, slackness
from kernelopt.plots.diagnostics import agreement, path, spectrum
from kernelopt.plots.regressors import regression

__all__ = ["agreement", "boundary", "path", "regression", "slackness", "spectrum"]
