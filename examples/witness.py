"""How can one be sure that no line separates two classes?

`NotSeparable` carries weights that write one point as a mixture of either class. A line with each
class on its own side would have that point on both. The data are the petals of two species of iris.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import ConvexHull
from sklearn.datasets import load_iris

import kernelopt as ko

iris = load_iris()
X, y = iris.data[50:, 2:], iris.target_names[iris.target[50:]]

try:
    ko.SVM(X, y, C=np.inf).solve()
except ko.NotSeparable as error:
    print(error)
    witness = np.asarray(error.witness)

figure, ax = plt.subplots(figsize=(7.5, 5), layout="constrained")
mixtures = []
for species, color, marker in zip(np.unique(y), ["#0072B2", "#D55E00"], "o^", strict=True):
    rows, weights = X[y == species], witness[y == species]
    mixtures.append(weights @ rows)
    print(f"{species:<11} weights sum to {weights.sum():.6f} and give {mixtures[-1].round(6)}")
    ax.fill(*rows[ConvexHull(rows).vertices].T, facecolor=(color, 0.12), edgecolor=color)
    ax.scatter(rows[:, 0], rows[:, 1], s=14, color=color, marker=marker, label=species)
    ax.scatter(
        rows[:, 0], rows[:, 1], s=1200 * weights, facecolors="none", edgecolors=color, marker=marker
    )

ax.scatter(
    mixtures[0][0], mixtures[0][1], s=130, color="black", marker="*", label="a point in both hulls"
)
ax.set(xlabel=iris.feature_names[2], ylabel=iris.feature_names[3])
ax.set_title("The witness: a row's outline grows with its weight")
ax.legend()

figure.savefig("witness.png")
if figure.canvas.required_interactive_framework:
    plt.show()
