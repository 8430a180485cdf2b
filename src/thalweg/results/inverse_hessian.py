"""The inverse Hessian: as a user may give it at the start, and as a solve leaves it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from thalweg.engine.newton import WHOLE_HESSIAN

Rows = Sequence[np.ndarray] | np.ndarray


def checked_estimate(
    estimate: object, size: int, dtype: np.dtype, name: str = "inverse_hessian"
) -> np.ndarray:
    """A positive diagonal [size], or a symmetric positive definite matrix [size, size], of this dtype."""
    if isinstance(estimate, InverseHessian):
        estimate = estimate._as_start()
    elif hasattr(estimate, "todense"):
        estimate = estimate.todense()
    given = np.asarray(estimate)
    if given.dtype.kind not in "fiu":
        raise ValueError(f"{name} must hold real numbers, not {estimate!r}.")
    if given.shape not in ((), (size,), (size, size)):
        raise ValueError(
            f"{name} must be a number, a diagonal of shape ({size},) or a matrix of shape ({size}, {size}), "
            f"but has shape {given.shape}."
        )
    with np.errstate(all="ignore"):
        values = given.astype(dtype)
        diagonal = np.diag(values) if values.ndim == 2 else np.broadcast_to(values, size)
        if not (np.isfinite(values).all() and (diagonal > 0).all()):
            raise ValueError(f"{name} must be positive definite, and finite in {dtype}.")
        if values.ndim < 2:
            return diagonal
        # With a unit diagonal, neither test depends on the variables' scales.
        roots = np.sqrt(diagonal, dtype=float)
        unit = values / roots / roots[:, None]
        rounding = max(np.finfo(kind).eps for kind in (dtype, given.dtype) if kind.kind == "f")
        if not np.abs(unit - unit.T).max() <= np.sqrt(rounding):  # Computing an inverse loses digits.
            raise ValueError(f"{name} must be symmetric.")
        try:
            np.linalg.cholesky(unit / 2 + unit.T / 2)
        except np.linalg.LinAlgError:
            raise ValueError(f"{name} must be positive definite.") from None
        return values / 2 + values.T / 2


class InverseHessian:
    """The inverse Hessian H, as an operator on flat vectors.

    `H @ v`, `H.dot(v)`, `H.matvec(v)` and `H(v)` multiply a vector, or the columns of a matrix. SciPy's
    `aslinearoperator` accepts it. `H.measured` says whether it was measured at the answer, or is only
    the estimate of a quasi-Newton method. `H.todense()`, NumPy's functions, indexing and scaling use the
    matrix of a measurement, and refuse an estimate, which may be wrong by any factor.
    """

    measured: bool | None = False  # None in a result from a file of version 1, which didn't say.
    __array_priority__ = 1.0  # So that `v @ H` comes here.
    dtype = np.dtype(np.float64)

    def __init__(self, base: np.ndarray, s: Rows, y: Rows, size: int, fits_base: bool = False) -> None:
        """BFGS updates of a base, which is a number, a diagonal or a matrix. The oldest pair is first."""
        self._given_base, self._fits_base, self._s, self._y = base, fits_base, s, y
        self.shape = (size, size)

    @cached_property
    def _base(self) -> np.ndarray:
        """If asked, it is scaled to the curvature of the newest pair (Nocedal and Wright, equation 7.20)."""
        base = self._given_base
        if not (self._fits_base and len(self._s)):
            return base
        with np.errstate(all="ignore"):
            unit = np.float64(np.abs(self._y[-1]).max())
            y = self._y[-1] / unit
            square = y @ base @ y if base.ndim == 2 else y @ (base * y)
            return np.asarray(base * ((self._s[-1] @ y) / square / unit), float)

    def dot(self, vectors: ArrayLike) -> np.ndarray:
        given = np.asarray(vectors, float)
        size = self.shape[0]
        if given.size != size and not (given.ndim == 2 and len(given) == size):
            raise ValueError(
                f"Can't multiply an inverse Hessian of shape {self.shape} by shape {given.shape}."
            )
        with np.errstate(all="ignore"):
            return self._times(given.reshape(size, -1).copy()).reshape(given.shape)

    def _times(self, q: np.ndarray) -> np.ndarray:
        """The two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        updates = []
        for s, y in zip(self._s[::-1], self._y[::-1], strict=True):
            curvature = np.asarray(s, float) @ y
            alpha = s @ q / curvature
            q -= np.outer(y, alpha)
            updates.append((s, y, curvature, alpha))
        if self._base.ndim < 2:
            q = self._base.reshape(-1, 1) * q
        else:  # An undetermined variable's infinity counts only where the vector has a part along it.
            infinite = np.isinf(self._base)
            q = np.where(infinite, 0, self._base) @ q + np.where(
                infinite.any(1)[:, None] & (q != 0), np.inf * q, 0
            )
        for s, y, curvature, alpha in reversed(updates):
            q += np.outer(s, alpha - y @ q / curvature)
        return q

    matvec = rmatvec = __matmul__ = __call__ = dot

    def __rmatmul__(self, vectors: ArrayLike) -> np.ndarray:
        return self.dot(np.transpose(vectors)).T

    def todense(self) -> np.ndarray:
        if self.measured is False:
            raise ValueError(
                "This hess_inv is a quasi-Newton estimate, which gives no error bars. The Hessian is "
                f"measured only where a solve of up to {WHOLE_HESSIAN[False]} variables converges to a "
                "smooth minimum. For the estimate itself, use hess_inv @ np.eye(n)."
            )
        return self._matrix()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.todense(), dtype)

    def __getitem__(self, key: Any) -> Any:
        return self.todense()[key]

    def diagonal(self) -> np.ndarray:
        return self.todense().diagonal()

    def __mul__(self, factor: float) -> np.ndarray:
        if np.ndim(factor):  # SciPy's BFGS would multiply by elements, and its L-BFGS-B as a matrix.
            raise TypeError("hess_inv * array is ambiguous: use hess_inv @ array, or hess_inv.todense().")
        return self.todense() * factor

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> np.ndarray:
        return self.todense() / divisor

    def _as_start(self) -> np.ndarray:
        """The matrix, made positive definite and finite by untying the variables for which it is not."""
        matrix = self._matrix()
        diagonal = np.diag(matrix)
        usable = np.isfinite(diagonal) & (diagonal > 0)
        if self.measured:  # It may be singular to rounding.
            np.fill_diagonal(
                matrix, np.where(usable, diagonal * (1 + 1e-12), min(diagonal[usable], default=1))
            )
        return matrix

    def _matrix(self) -> np.ndarray:
        matrix = self.dot(np.eye(self.shape[0]))
        with np.errstate(all="ignore"):
            return matrix / 2 + matrix.T / 2

    def __repr__(self) -> str:
        kind = "measured" if self.measured else "estimated"
        return f"<{self.shape[0]}x{self.shape[1]} {kind} inverse Hessian>"

    def _to_fields(self) -> dict[str, Any]:
        shape = (len(self._s), self.shape[0])
        return {
            "size": float(self.shape[0]),
            "measured": self.measured,
            "base": self._base,
            "s": np.asarray(self._s, float).reshape(shape),
            "y": np.asarray(self._y, float).reshape(shape),
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> "InverseHessian":
        size, base = int(fields["size"]), np.asarray(fields["base"], float)
        s, y = (list(np.reshape(fields[name], (-1, size))) for name in "sy")
        if len(s) != len(y) or base.shape not in ((), (size,), (size, size)):
            raise ValueError("the parts of hess_inv don't fit together")
        operator = cls(base, s, y, size)
        operator.measured = None if fields.get("measured") is None else bool(fields["measured"])
        return operator


class MeasuredInverseHessian(InverseHessian):
    """From the curvatures along conjugate directions, one for each of the `variables` that aren't fixed.

    A variable that is fixed or on a bound has 0, and an undetermined one infinity. Those are tied to no
    others.
    """

    measured = True

    def __init__(
        self,
        variables: np.ndarray,
        directions: np.ndarray,
        curvatures: np.ndarray,
        on_bound: np.ndarray,
        undetermined: np.ndarray,
    ) -> None:
        super().__init__(np.empty(0), [], [], len(undetermined))
        self._parts = variables, directions, curvatures, on_bound, undetermined

    @cached_property
    def _base(self) -> np.ndarray:
        variables, directions, curvatures, on_bound, undetermined = self._parts
        matrix, is_curved = np.zeros(self.shape), (curvatures > 0) & ~on_bound
        with np.errstate(all="ignore"):
            roots = directions[is_curved] / np.sqrt(curvatures[is_curved, None])
            matrix[variables[:, None], variables] = roots.T @ roots
        infinite = undetermined.copy()
        infinite[variables[~is_curved & ~on_bound]] = True
        if np.count_nonzero(infinite):
            matrix[infinite] = matrix[:, infinite] = 0
            matrix[infinite, infinite] = np.inf
        return matrix

    def _matrix(self) -> np.ndarray:
        return self._base.copy()
