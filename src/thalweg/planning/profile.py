"""The models of a machine: measured by `thalweg calibrate`, or built in."""

import json
import warnings
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from thalweg.machine import this_machine
from thalweg.planning.workload import METHODS, OPERATIONS
from thalweg.storage import StrPath, cache_folder, load_document, save_document

VERSION = 2
MODES = ("single", "batch")
BUILT_IN = Path(__file__).with_name("built_in_profile.json")

Coefficients = tuple[float, ...]


class DeviceModel(NamedTuple):
    spec: str
    name: str
    mode: str
    team_size: int  # 0 where that was left to the size of the problem.
    has_float64: bool
    memory_bytes: int
    start_seconds: float  # Loading the driver.
    build_seconds: float
    coefficients: Coefficients  # Of device_terms.


class Profile(NamedTuple):
    operations: Coefficients  # Seconds for each of OPERATIONS, at one point.
    # By "method mode": a factor on the time of the operations, and then the coefficients of engine_terms.
    engine: dict[str, Coefficients]
    threads: dict[str, Coefficients]  # By mode, of thread_terms.
    memory: Coefficients  # Of memory_terms.
    devices: tuple[DeviceModel, ...] = ()
    is_measured_here: bool = False


def profile_path() -> Path:
    """Named for the kind of machine, since a cluster's nodes may share one home folder."""
    return cache_folder() / f"profile-{zlib.crc32(this_machine().encode()):08x}.json"


def save_profile(profile: Profile, path: StrPath) -> None:
    fields = {name: getattr(profile, name) for name in ("operations", "engine", "threads", "memory")}
    devices = [device._asdict() for device in profile.devices]
    save_document(path, "profile", VERSION, {"machine": this_machine(), **fields, "devices": devices})
    current_profile.cache_clear()


def _coefficients(values: Sequence[float], count: int) -> Coefficients:
    if len(values) != count or not all(0 <= value < 1e15 for value in values):
        raise ValueError(f"{values} is not {count} coefficients")
    return tuple(map(float, values))


def _device(fields: dict[str, Any]) -> DeviceModel:
    device = DeviceModel(**fields)
    if device.spec.partition(":")[0] not in ("opencl", "cuda") or type(device.team_size) is not int:
        raise ValueError(f"{device.spec} is not a device")
    _coefficients([device.team_size, device.memory_bytes, device.start_seconds, device.build_seconds], 4)
    return device._replace(coefficients=_coefficients(device.coefficients, 5))


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had "lone" for the mode of a single problem, and "adaptive" for SHADE."""

    def renamed(key: str) -> str:
        return key.replace("lone", "single").replace("adaptive", "shade")

    models = {name: {renamed(key): v for key, v in document[name].items()} for name in ("engine", "threads")}
    devices = [device | {"mode": renamed(device["mode"])} for device in document["devices"]]
    return document | models | {"devices": devices}


def _parse(document: dict[str, Any], is_measured_here: bool) -> Profile:
    keys = [f"{method} {mode}" for method in METHODS for mode in MODES]
    return Profile(
        _coefficients(document["operations"], len(OPERATIONS)),
        {key: _coefficients(document["engine"][key], 7) for key in keys},
        {mode: _coefficients(document["threads"][mode], 3) for mode in MODES},
        _coefficients(document["memory"], 4),
        tuple(map(_device, document["devices"])),
        is_measured_here,
    )


@cache
def built_in_profile() -> Profile:
    """The mean of five calibrations on two Zen 5 cores, and for memory the most, plus 3%.

    It has no devices: their speeds differ too much for a guess to be worth seconds of building.
    """
    return _parse(json.loads(BUILT_IN.read_bytes()), False)


@cache
def current_profile() -> Profile:
    """This machine's profile, read once. Whatever is wrong with it costs a warning and no more."""
    path = profile_path()
    try:
        document = load_document(path, "profile", VERSION)
        if document["machine"] != this_machine():
            raise ValueError(f"it was measured on another machine ({document['machine']})")
        return _parse(_upgraded(document) if document["version"] == 1 else document, True)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        message = f"Planning without {path}: {error!r}. `thalweg calibrate` writes it anew."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return built_in_profile()
