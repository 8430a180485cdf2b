"""NumPy's arrays: shapes, views, writes, masks, reductions and complex numbers."""

import numpy as np
import pandas as pd

from tests.compiler.support import Costs

cost = Costs()
rng = np.random.default_rng(0)
T, M = np.linspace(-1, 2, 37), rng.normal(size=(6, 5, 4))
GROUP = rng.integers(0, 4, 37)
TABLE = pd.DataFrame({"t": T, "y": np.where(GROUP == 0, np.nan, T**2), "group": GROUP})

cost(lambda x: np.sum(np.sin(M * x).mean(axis=(0, 2)) ** 2) + (M + x).max(axis=1).prod() + (M * x).std())
cost(lambda x: np.sum((M @ x).T @ np.cos(M[..., 0] * x[0])) + np.dot(M * x, M[0].T).var(ddof=1))
cost(lambda x: np.prod(1 + 0.1 * x[0] * T) + np.sum(T * x[1], where=T > 0) + np.argmin(abs(T - x[2])))
cost(lambda x: sum(np.linalg.norm(x[0] - T, order) for order in (1, 3, np.inf)) + np.linalg.norm(M[0] * x, 1))
cost(lambda x: np.sum((x[GROUP] - T) ** 2) + np.sum(np.exp(x[0] * T)[GROUP == 1]) + x[[3, 3, 0]].prod())
cost(lambda x: np.sum((M * x)[[0, 2], :, [1, 3]] ** 2) + (M * x)[1, ::-2, [0, 1]].ravel() @ T[:6])
cost(lambda x: np.sum(np.sin(T * x[1])[(abs(T * x[0]) * 9).astype(int)]) + T[int(x[2] * 30)])
cost(lambda x: np.tile(x, 9) @ np.repeat(x, 9) + np.roll(T * x[0], 5) @ T + np.triu(M[0] * x).sum())
cost(lambda x: np.column_stack([T * x[0], T]).ravel() @ np.r_[x, 1, T * x[1], np.zeros(32)])
cost(lambda x: np.diff(np.exp(T * x[0]), 2, prepend=x[1]) @ T[1:] + np.append(x, 2)[-2] + np.diag(x)[2].sum())
cost(lambda x: np.clip(T * x[0], x[1], 1).sum() + np.full((3, 4), x).sum() + np.ones_like(x) @ np.sign(x))
cost(lambda x: np.sum(T[x[0] < T] * np.exp(T * x[1])[x[0] < T]) + T[x[2] < T].mean() + len(x[x > 0]))
cost(lambda x: x[x > 0.5].min() + (M * x)[M[:, 0, 0] > x[0]].sum(axis=0)[1, 1])
cost(lambda x: np.sum(abs(np.sqrt(x[0] + 1j * T) * np.log(x[1] - 1j * T) / np.tanh(x[2] * T + 0.3j)) ** 2))
cost(lambda x: np.angle((x[0] + 1j * T) ** x[1]).sum() + np.sum(np.conj(np.sin(T * x[2] + 1j)) ** -2).imag)
cost(lambda x: np.sum(np.sqrt(x[0] * T + 0j).imag) + np.sum((1j * T * x[1]) ** 0.5).real, gradient=False)
cost(lambda x: np.sum(np.vectorize(lambda t, a: t * a if t > a else a * a)(T, x[0])))
cost(lambda x: np.piecewise(T, [x[0] > T, x[1] < T], [lambda t: t * x[2], 2, np.cos]).sum())
cost(
    lambda x: np.apply_along_axis(lambda v: v @ x, 2, M).var() + np.fromiter((v * v for v in x), float).sum()
)
cost(lambda x: np.sum((TABLE["y"] - x[0] * TABLE.t) ** 2) + (TABLE["y"] * x[1]).std() + (x[2] * TABLE.t)[3])
cost(lambda x: np.sum(TABLE[["t", "group"]].to_numpy() @ x[:2]) + np.exp(x[2] * TABLE["t"].values).mean())
cost(lambda x: sum(x[0] * TABLE["t"][i] + x[1] * TABLE["t"].iloc[i] for i in range(len(TABLE))))
cost(lambda x: np.array([x[:2] > 0, [True, x[2] < x[3]]]), vector=True, gradient=False)


@cost
def views_share_writes(x):
    a = np.outer(T[:6], T[:5]) * x[0]
    row, flat, before = a[2], a.reshape(-1), a + 0
    row[1:3] = x[:2]
    a.T[0] *= 2
    flat[::7] += x[3]
    return np.sum(a * before) + row @ row


@cost
def overlapping_assignment(x):
    a = np.sin(T * x[0])
    early = a[:-1] * a[1:]
    a[1:] = a[:-1]
    a[:] = a[::-1]
    a[[1, 1, 4]] = x[1:]
    return a[1:] @ early


@cost
def writes_to_its_argument(x):
    x[0] = x[1] * 2
    x /= np.abs(x).sum()
    return x[0] - x[2]


@cost
def integer_arrays_truncate(x):
    a = np.array([0, 0, 7])
    a[:2] = 5 * x[:2]
    return a @ x[1:]


@cost
def masks_on_the_parameters(x):
    y = np.zeros_like(T)
    inside = x[0] < T
    y[inside] = np.log(T[inside] - x[0])
    y[y < -1] *= x[1]
    np.maximum(y, -2, out=y)
    return y @ T


@cost
def writes_in_one_arm(x):
    y = T * x[0]
    if x[1] > 0:
        y[5:20] = x[2]
    elif x[2] > 0:
        y = y[::-1] + 1
    y[0] = 3
    return y @ T


test_agrees_with_python = cost.test()
