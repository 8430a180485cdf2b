"""The sources of a solve's two kernels. The stepper's holds nothing of the cost, so it is built only once."""

from typing import NamedTuple

import numpy as np

from thalweg.devices.sources import assemble
from thalweg.engine.declarations import c_enum
from thalweg.engine.stepper import Settings, Stepper
from thalweg.runners.code import Code


class Teams(NamedTuple):
    """The stepper's."""

    size: int
    group_size: int  # The same, unless a work-group holds several teams of one lane.


def advance_source(stepper: Stepper, teams: Teams) -> str:
    numbers = c_enum("Feature")
    unused = [name for name, is_used in _features(stepper).items() if not is_used]
    return assemble(
        "device/rolled.h",
        f"steppers/{stepper.name}.h",
        "device/advance.h",
        rendered="",
        STEP=f"{stepper.name}_step",
        SETTINGS=f"{stepper.c_name}Settings",
        STATE=f"{stepper.c_name}State",
        LEFT_OUT=sum(1 << numbers[f"FEATURE_{name}"] for name in unused),
        GROUP_SIZE=teams.group_size,
        **_macros(stepper, teams.size),
    )


def evaluate_source(stepper: Stepper, code: Code) -> str:
    return assemble("device/evaluate.h", rendered=code.text, **_macros(stepper, code.team_size))


def _macros(stepper: Stepper, team_size: int) -> dict[str, int | str]:
    macros: dict[str, int | str] = {"TEAM_SIZE": team_size}
    if stepper.dtype == np.float32:
        macros["THALWEG_FLOAT32"] = ""
    if stepper.narrow:
        macros["THALWEG_NARROW"] = ""
    return macros


def _features(stepper: Stepper) -> dict[str, bool]:
    """Whether it can reach each of its members of Feature, in core/features.h."""
    fields = stepper.fields
    if stepper.name == "least_squares":
        return {"GLOBAL_FIT": fields["redraw"]["enabled"]}
    if stepper.name == "minimize":
        return _lbfgs_features(fields["lbfgs"])
    if stepper.name != "search":
        return {}
    algorithm, algorithms = fields["strategy"]["algorithm"], c_enum("Algorithm")
    return {
        "CONSTRAINTS": fields["handler"]["active"],
        "CLASSIC": algorithm == algorithms["ALGORITHM_CLASSIC"],
        "ADAPTIVE": algorithm == algorithms["ALGORITHM_SHADE"],
        "LM_POLISH": fields["polish"]["lm"]["size"] > 0,
        "GRID": bool(fields["grid"]),
        **_lbfgs_features(fields["polish"]["lbfgs"]),
    }


def _lbfgs_features(settings: Settings) -> dict[str, bool]:
    return {
        "DIFFERENCES": settings["differences"]["block"] > 0,
        "DENSE_BFGS": settings["dense"],
        "LONG_VECTORS": settings["blocked"],
    }
