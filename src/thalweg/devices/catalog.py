"""The devices of this machine: which are listed, which of those work, and why the rest don't."""

from functools import cache
from typing import NamedTuple

import numpy as np

from thalweg.devices import cuda, opencl
from thalweg.devices.device import BuildError, Device, DeviceError, DeviceInfo
from thalweg.devices.sources import assemble

FAMILIES = {"cuda": cuda, "opencl": opencl}

_PREFERENCE = {"gpu": 0, "other": 1, "cpu": 2}


class Listing(NamedTuple):
    devices: tuple[Device, ...]
    absence: str  # Why there are none, if there are none.


@cache
def listing(family: str) -> Listing:
    try:
        devices = tuple(FAMILIES[family].find())
    except DeviceError as error:
        return Listing((), str(error))
    return Listing(devices, "" if devices else "The driver lists no device.")


@cache
def fault_of(device: Device) -> str | None:
    """Why a listed device doesn't work, or None. A driver may list one that it can't build for."""
    numbers = np.array([1, 2], np.float32)
    try:
        program = device.program(assemble("device/probe.h", THALWEG_FLOAT32="", THALWEG_NARROW=""))
        buffer = device.upload(numbers)
        device.launch(device.kernel(program, "thalweg_probe"), len(numbers), 1, buffer, 3)
        device.read(buffer, numbers)
    except BuildError as error:
        return f"It can't build a kernel: {' '.join(str(error).splitlines()[1:2])}"
    except Exception as error:  # Each driver and library has its own kinds.
        return f"It can't run a kernel: {error}"
    return None if numbers.tolist() == [3, 6] else "It gives wrong answers to a test kernel."


@cache
def working_devices() -> tuple[DeviceInfo, ...]:
    """GPUs first. Only the first call costs anything: it loads the drivers, and tries a kernel on each."""
    found = [device for family in FAMILIES for device in listing(family).devices if not fault_of(device)]
    return tuple(sorted((device.info for device in found), key=lambda info: _PREFERENCE[info.kind]))


def open_device(spec: str, dtype: np.dtype, kind: str | None = None) -> Device:
    """The device that `spec` names. Without a number, the best one that works with this dtype."""
    family, _, number = spec.partition(":")
    devices, absence = listing(family)
    install = FAMILIES[family].INSTALL
    if not devices:
        raise DeviceError(f'device="{spec}" is not available. {absence} {install}')
    chosen = [d for d in devices if d.info.kind == (kind or d.info.kind)]
    if number:
        chosen = chosen[int(number) : int(number) + 1]
    if not chosen:
        wanted = f"{kind.upper()} device" if kind else spec
        raise DeviceError(f"There is no {wanted} among {', '.join(str(d.info) for d in devices)}. {install}")

    def is_too_narrow(device: Device) -> bool:
        return dtype == np.float64 and not device.info.has_float64

    for device in sorted(chosen, key=lambda d: (is_too_narrow(d), _PREFERENCE[d.info.kind])):
        if fault_of(device) is None:
            if is_too_narrow(device):
                raise DeviceError(f'{device.info} has no float64. Pass dtype="float32" to use it.')
            return device
    faults = " ".join(f"{device.info}: {fault_of(device)}." for device in chosen)
    raise DeviceError(f'device="{spec}" does not work. {faults} {install}')
