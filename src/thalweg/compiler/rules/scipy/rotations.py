"""Rules for scipy.spatial.transform.Rotation, which is held as unit quaternions with the scalar last."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from thalweg.compiler.arrays.helpers import defer_if
from thalweg.compiler.arrays.rules import Operand, Value, rule
from thalweg.compiler.interpreter.boundary import Concretion
from thalweg.compiler.interpreter.control.run import current_run
from thalweg.compiler.rules.arguments import inexact, real_array, require
from thalweg.compiler.rules.stand_ins import stand_in

SMALL_SQUARE = 1e-8  # Below this squared angle a series takes over, which also has a derivative at zero.


def _rows(value: Operand, width: int) -> Any:
    rows = real_array(inexact(value), "Rotation")
    require(rows.ndim in (1, 2) and rows.shape[-1] == width, "gives Rotation an array of this shape")
    return rows


def _parts(rows: Any) -> list[Any]:
    return [rows[..., k] for k in range(rows.shape[-1])]


def _squares(rows: Any) -> tuple[Any, Any, Any]:
    """The squared length of each row, whether that is small, and the length where it isn't."""
    square = np.sum(rows * rows, axis=-1, keepdims=True)
    return square, square < SMALL_SQUARE, np.sqrt(np.maximum(square, SMALL_SQUARE))


def _read(rotation: Any) -> "Quaternions":
    if isinstance(rotation, Quaternions):
        return rotation
    require(isinstance(rotation, Rotation), "multiplies a Rotation by something else")
    Concretion(current_run()).watch(rotation)
    return Quaternions(_rows(rotation.as_quat(), 4))


def _product(first: "Quaternions", second: "Quaternions") -> "Quaternions":
    (x, y, z, w), (a, b, c, d) = _parts(first.rows), _parts(second.rows)
    vector = [w * a + x * d + y * c - z * b, w * b + y * d + z * a - x * c, w * c + z * d + x * b - y * a]
    return Quaternions(np.stack([*vector, w * d - x * a - y * b - z * c], axis=-1))


@stand_in("a Rotation")
class Quaternions(NamedTuple):
    rows: Any

    def __mul__(self, other: Any) -> "Quaternions":  # type: ignore[override]
        return _product(self, _read(other))

    def __rmul__(self, other: Any) -> "Quaternions":  # type: ignore[override]
        return _product(_read(other), self)

    @rule()
    def inv(self) -> "Quaternions":
        return Quaternions(self.rows * np.array([-1.0, -1.0, -1.0, 1.0]))

    @rule()
    def as_matrix(self) -> Any:
        x, y, z, w = _parts(self.rows)
        rows = [
            [w * w + x * x - y * y - z * z, 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), w * w - x * x + y * y - z * z, 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), w * w - x * x - y * y + z * z],
        ]
        return np.stack([np.stack(row, axis=-1) for row in rows], axis=-2)

    @rule()
    def as_rotvec(self, degrees: bool = False) -> Value:
        rows = self.rows * np.where(self.rows[..., 3:] < 0, -1.0, 1.0)
        square, is_small, sine = _squares(rows[..., :3])
        scale = np.where(is_small, 2 + square / 3, 2 * np.arctan2(sine, rows[..., 3:]) / sine)
        return rows[..., :3] * (np.degrees(scale) if degrees else scale)

    @rule()
    def apply(self, vectors: Operand, inverse: bool = False) -> Value:
        matrices = (self.inv() if inverse else self).as_matrix()
        return np.sum(matrices * _rows(vectors, 3)[..., None, :], axis=-1)


@rule(Rotation.from_quat)
def from_quat(quat: Operand, *, scalar_first: bool = False) -> Quaternions:
    rows = _rows(quat, 4)
    length = np.linalg.norm(rows, axis=-1, keepdims=True)
    defer_if(~(length > 0))
    return Quaternions((np.roll(rows, -1, axis=-1) if scalar_first else rows) / length)


@rule(Rotation.from_rotvec)
def from_rotvec(rotvec: Operand, degrees: bool = False) -> Quaternions:
    rows = np.radians(_rows(rotvec, 3)) if degrees else _rows(rotvec, 3)
    square, is_small, angle = _squares(rows)
    vector = rows * np.where(is_small, 0.5 - square / 48, np.sin(angle / 2) / angle)
    return Quaternions(
        np.concatenate([vector, np.where(is_small, 1 - square / 8, np.cos(angle / 2))], axis=-1)
    )


@rule(Rotation.from_euler)
def from_euler(seq: str, angles: Operand, degrees: bool = False) -> Quaternions:
    Rotation.from_euler(seq, np.zeros(len(seq)))  # It checks the axes.
    # Versions of SciPy differ on whether one angle in an array is one rotation or a stack of them.
    require(len(seq) > 1 or inexact(angles).ndim != 1, "gives from_euler one axis and a vector of angles")
    halves = _rows(np.atleast_1d(inexact(angles)), len(seq)) * (np.pi / 360 if degrees else 0.5)
    turns = [
        Quaternions(
            np.sin(half[..., None]) * np.eye(4)["xyz".index(axis)] + np.cos(half[..., None]) * np.eye(4)[3]
        )
        for axis, half in zip(seq.lower(), _parts(halves), strict=True)
    ]
    return functools.reduce(_product, turns if seq.isupper() else turns[::-1])


rule(Rotation.apply)(lambda rotation, *args, **options: _read(rotation).apply(*args, **options))
