"""How does a lift from 2-D to 3-D make two rings separable?

No line separates the rings. After φ(x) = (x₁, x₂, x₁² + x₂²) a plane does, and that plane is a
circle when seen from above.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles

import kernelopt as ko
from kernelopt import plots


def lift(X: np.ndarray) -> np.ndarray:
    return np.column_stack([X, np.sum(X**2, axis=1)])


X, is_inner = make_circles(120, noise=0.06, factor=0.45, random_state=0)
y = np.where(is_inner, "inner", "outer")

try:
    ko.SVM(X, y, C=np.inf).solve()
except ko.NotSeparable as error:
    print(f"In 2-D, {error}\n")

solution = ko.SVM(X, y, kernel=ko.FeatureMap(lift), C=np.inf).solve()
print(f"In 3-D, the margin is {solution.margin:.3f} wide, and w = {solution.w.round(3)}.")

figure = plt.figure(figsize=(9, 4.6), layout="constrained")
space = figure.add_subplot(121, projection="3d", elev=12, azim=-125)
space.scatter(*lift(X[y == "inner"]).T, color="#0072B2", marker="o", depthshade=False)
space.scatter(*lift(X[y == "outer"]).T, color="#D55E00", marker="^", depthshade=False)
u, v = np.meshgrid([-1.2, 1.2], [-1.2, 1.2])
w, b = solution.w, solution.b
space.plot_surface(u, v, -(w[0] * u + w[1] * v + b) / w[2], color="grey", alpha=0.3)
space.set(xlabel="x₁", ylabel="x₂", title="Lifted to the height x₁² + x₂²: a plane")
space.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1], zticks=[0, 0.5, 1])

plane = plots.boundary(solution, X, y, ax=figure.add_subplot(122))
plane.set(title="Seen from above: a circle", aspect="equal")
plane.legend().remove()
figure.legend(loc="outside lower center", ncols=5, frameon=False)

figure.savefig("rings.png")
if figure.canvas.required_interactive_framework:
    plt.show()
