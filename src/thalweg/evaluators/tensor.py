"""Costs written for PyTorch, JAX or Paddle: they get that framework's tensors, and it differentiates them.

A framework is recognised by a tensor that the user passed, so none is imported that wasn't already.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from thalweg.evaluators.cost import Cost
from thalweg.evaluators.python import one_real
from thalweg.problem.options import real_dtype


@dataclass(eq=False, repr=False)
class Framework(ABC):
    like: Any  # The user's tensor, whose device all others share.

    name = ""

    @abstractmethod
    def tensor(self, array: np.ndarray) -> Any: ...

    @abstractmethod
    def value_and_gradient(self, fun: Callable[[Any], Any], x: np.ndarray) -> tuple[Any, Any]:
        """The gradient is None if the value wasn't computed from x by the framework."""

    def dtype(self, asked: DTypeLike | None) -> np.dtype:
        """The dtype of the solve: the one asked for, or else the tensor's own."""
        own = str(self.like.dtype).rpartition(".")[2].lower()
        if asked is None and "float" in own and own not in ("float32", "float64"):
            raise ValueError(
                f'The start is a {own} tensor. Give dtype="float32" or "float64" to solve in that.'
            )
        return real_dtype(own if asked is None and "float" in own else asked)


class Torch(Framework):
    name = "PyTorch"

    def tensor(self, array: np.ndarray) -> Any:
        import torch

        return torch.as_tensor(array, device=self.like.device)

    def value_and_gradient(self, fun: Callable[[Any], Any], x: np.ndarray) -> tuple[Any, Any]:
        import torch

        with torch.inference_mode(False), torch.enable_grad():
            leaf = self.tensor(x).requires_grad_()
            value = fun(leaf.clone())  # Unlike a leaf, a clone may be changed in place.
            if not getattr(value, "requires_grad", False):
                return value, None
            return one_real(value), torch.autograd.grad(value.sum(), leaf, allow_unused=True)[0]


class Jax(Framework):
    name = "JAX"

    def tensor(self, array: np.ndarray) -> Any:
        import jax

        devices = self.like.devices()
        return jax.device_put(array, next(iter(devices)) if len(devices) == 1 else None)

    def value_and_gradient(self, fun: Callable[[Any], Any], x: np.ndarray) -> tuple[Any, Any]:
        import jax

        constants = []

        def differentiable(point: Any) -> Any:
            value = fun(point)
            if isinstance(value, jax.core.Tracer):
                one_real(np.zeros(value.shape, value.dtype))  # For its error, which is clearer than JAX's.
                return value.reshape(())
            constants.append(value)
            return 0.0

        value, gradient = jax.value_and_grad(differentiable)(self.tensor(x))
        return (constants[0], None) if constants else (value, gradient)

    def dtype(self, asked: DTypeLike | None) -> np.dtype:
        import jax

        has_float64 = jax.config.read("jax_enable_x64")
        dtype = super().dtype(asked)
        if dtype == np.float64 and not has_float64 and asked is not None:
            raise ValueError('JAX has no float64 until you call jax.config.update("jax_enable_x64", True).')
        return dtype if has_float64 else np.dtype(np.float32)


class Paddle(Framework):
    name = "Paddle"

    def tensor(self, array: np.ndarray) -> Any:
        import paddle

        return paddle.to_tensor(array, place=self.like.place)

    def value_and_gradient(self, fun: Callable[[Any], Any], x: np.ndarray) -> tuple[Any, Any]:
        import paddle

        with paddle.enable_grad():
            leaf = self.tensor(x)
            leaf.stop_gradient = False
            value = fun(leaf.clone())
            if getattr(value, "stop_gradient", True):
                return value, None
            return one_real(value), paddle.grad(value.sum(), leaf, allow_unused=True)[0]


_TENSOR_TYPES = {"torch": ("Tensor", Torch), "jax": ("Array", Jax), "paddle": ("Tensor", Paddle)}


def is_static_variable(value: object) -> bool:
    return type(value).__name__ in ("Value", "Variable") and type(value).__module__.startswith("paddle.")


def framework_of(value: object) -> Framework | None:
    if type(value) in (np.ndarray, list, tuple):
        return None
    if is_static_variable(value):
        raise ValueError(
            "A variable of a paddle.static program has no numbers yet. Only minimize_lbfgs and minimize_bfgs "
            "of thalweg.compat.paddle can add a solve to a program, and their start must be a variable too."
        )
    for module, (type_name, framework) in _TENSOR_TYPES.items():
        if isinstance(value, getattr(sys.modules.get(module), type_name, ())):
            return framework(value)  # type: ignore[abstract]
    return None


def to_numpy(value: Any) -> Any:
    """A framework's tensor as an array; anything else as it is."""
    if framework_of(value) is None:
        return value
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    if "bfloat16" in str(value.dtype).lower():
        value = value.astype("float32") if hasattr(value, "astype") else value.float()
    return np.asarray(value)


@dataclass(eq=False, repr=False)
class _OnTensors:
    """A user's function, called with NumPy arrays."""

    framework: Framework
    fun: Callable[..., Any]
    tensor_rows: tuple[bool, ...]  # For each array of the batch, whether it was a tensor.
    differentiate: bool = False
    has_differentiated: bool = False

    def __call__(self, x: np.ndarray, *args: object) -> object:
        first = len(args) - len(self.tensor_rows)
        rows = zip(args[first:], self.tensor_rows, strict=True)
        args = (*args[:first], *(self.framework.tensor(np.array(row)) if was else row for row, was in rows))
        if not self.differentiate:
            return self.fun(self.framework.tensor(x), *args)
        value, gradient = self.framework.value_and_gradient(lambda point: self.fun(point, *args), x)
        value = one_real(value)
        if gradient is not None:
            self.has_differentiated = True
        elif math.isfinite(value) and not self.has_differentiated:  # Later on, it is a constant penalty.
            raise ValueError(
                f"{self.framework.name} can't differentiate the cost, as it wasn't computed from x by tensor "
                "operations. Keep it a tensor throughout, or pass a NumPy x0 to use finite differences."
            )
        return value, np.zeros_like(x) if gradient is None else gradient


def taking_arrays(framework: Framework, function: Callable[..., object]) -> Callable[..., object]:
    return _OnTensors(framework, function, ())


def on_tensors(cost: Cost, framework: Framework, batch: tuple[object, ...] = ()) -> Cost:
    """The same cost, for functions that take tensors. `batch` is as the user gave it."""
    rows = tuple(framework_of(column) is not None for column in batch)
    return replace(
        cost,
        fun=_OnTensors(framework, cost.fun, rows, differentiate=cost.jac is None),
        jac=_OnTensors(framework, cost.jac, rows) if callable(cost.jac) else True,
        uncompilable=f"the start is a {framework.name} tensor",
    )
