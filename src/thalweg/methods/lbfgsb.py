"""L-BFGS with the options that only L-BFGS-B's callers have: steps of their own, and a count of gradients."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.engine.declarations import c_enum
from thalweg.engine.stepper import Records, Settings, Table
from thalweg.methods.quasi_newton import QuasiNewton


@dataclass(eq=False)
class LbfgsB(QuasiNewton):
    insists_on_differences: bool = False  # Even where the cost compiles.

    def use_steps(self, lengths: np.ndarray, relative: bool) -> None:
        """Of the finite differences, one for each variable."""
        kind = c_enum("LbfgsSteps")["LBFGS_RELATIVE_STEPS" if relative else "LBFGS_ABSOLUTE_STEPS"]
        self.overrides |= {"step_kind": kind, "given_steps": Table("real", lengths)}

    def expect(self, gradient: bool) -> None:
        super().expect(gradient and not self.insists_on_differences)

    def settings(self, gradient: bool, batch: bool) -> Settings:
        return super().settings(gradient and not self.insists_on_differences, batch)

    def layout_key(self) -> Hashable:
        return None if self.insists_on_differences else super().layout_key()

    def finish(self, records: Records, fields: dict[str, Any]) -> None:
        super().finish(records, fields)
        self.gradients += records.state["lbfgs"]["gradients"].item()
