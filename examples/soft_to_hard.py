"""Does the soft margin become the hard one as C grows?

On separable data the two become equal, not just close, at the latest when C reaches the hard
margin's largest α. The data are the sepals of two species of iris.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

import kernelopt as ko
from kernelopt import plots

iris = load_iris()
X, y = iris.data[:100, :2], iris.target_names[iris.target[:100]]

hard = ko.SVM(X, y, C=np.inf).solve()
threshold = hard["alpha"].max()
print(f"The hard margin is {hard.margin:.6f} wide, and its largest α is {threshold:.3f}.")

Cs = np.logspace(-1, 3, 17)
solutions = ko.SVM(X, y).path(C=Cs)
print("       C    margin  ‖w - w_hard‖")
for C, soft in zip(Cs[::2], solutions[::2], strict=True):
    print(f"{C:8.2f}{soft.margin:10.6f}{np.linalg.norm(soft.w - hard.w):14.1e}")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.9), layout="constrained")
for ax, solution, title in [(left, solutions[0], f"C = {Cs[0]:g}"), (middle, hard, "C = ∞")]:
    plots.boundary(solution, X, y, ax=ax)
    ax.set(title=title, xlabel=iris.feature_names[0], ylabel=iris.feature_names[1])
    ax.legend().remove()
key = {h.get_label(): h for ax in (left, middle) for h in ax.get_legend_handles_labels()[0]}
figure.legend(handles=key.values(), loc="outside lower center", ncols=6, frameon=False)

plots.path(Cs, solutions, "margin", ax=right)
right.axhline(hard.margin, color="grey", ls="--", label="the hard margin")
right.axvline(threshold, color="grey", ls=":", label="its largest α")
right.set(xlabel="C", ylim=0, title="The margin's width")
right.legend(framealpha=1)

figure.savefig("soft_to_hard.png")
if figure.canvas.required_interactive_framework:
    plt.show()
