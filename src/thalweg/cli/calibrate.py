"""thalweg calibrate"""

import click

from thalweg.cli.output import echo


@click.command()
def calibrate() -> None:
    """Time this machine, so that runs are planned for it.

    It takes under 30 seconds, plus three builds for each GPU, and is best run while nothing else is.
    Without it, runs are planned by built-in models, and device="auto" never leaves the CPU.
    """
    from thalweg.api.calibration import calibrate as measure
    from thalweg.machine import this_machine
    from thalweg.planning.profile import profile_path, save_profile
    from thalweg.planning.workload import OPERATIONS

    path = profile_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        echo(f"Measuring {this_machine()} ...")
        profile = measure(echo)
        save_profile(profile, path)
    except OSError as error:
        raise click.ClickException(f"{error}. THALWEG_CACHE_DIR names another folder.") from None
    times = (
        f"{kind} {1e9 * seconds:.2g}" for kind, seconds in zip(OPERATIONS, profile.operations, strict=True)
    )
    echo(f"cpu: nanoseconds for an operation at one point: {', '.join(times)}")
    for device in profile.devices:
        speed = device.coefficients[2]
        pace = f"{1 / speed:.3g} times one core" if speed else "too quick to measure beside its overheads"
        echo(
            f"{device.spec} ({device.name}), {device.mode}"
            f"{f', groups of {device.team_size}' * bool(device.team_size)}: "
            f"{pace}, after {device.start_seconds + device.build_seconds:.1f} s to start and build"
        )
    echo(f"Saved {path}")
