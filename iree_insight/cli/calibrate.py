"""`iree-insight calibrate`."""

from pathlib import Path

import click

from iree_insight.cli.options import FILE, check_outputs


@click.command("calibrate")
@click.option("-o", "--output", type=FILE, metavar="FILE", help="By default, standard output.")
@click.option("--cores", type=int, help="The cores to run on. By default all, or 1 in a bundle.")
@click.option("--bundle", type=FILE, metavar="FOLDER", help="Write them for another machine.")
@click.option("--device", metavar="FILE_OR_PRESET", help="With --bundle: that machine's target.")
@click.option("--profiles", type=FILE, metavar="FOLDER", help="Fit to a bundle that has run there.")
def command(
    output: Path | None,
    cores: int | None,
    bundle: Path | None,
    device: str | None,
    profiles: Path | None,
) -> None:
    """Time small kernels on this machine or another, and write its device description."""
    from iree_insight.analysis.timing import calibrate, calibration_bundle

    if bundle or device:
        if not (bundle and device) or output or profiles:
            raise click.UsageError("--bundle and --device go together, without -o or --profiles.")
        folder = calibration_bundle(bundle, device, cores=1 if cores is None else cores)
        click.echo(f"Wrote {folder}. Run `sh run.sh` in it there, and bring it back as --profiles.")
        return
    check_outputs([], output)
    fitted = calibrate(cores=cores, profiles=profiles)
    if output:
        click.echo(f"Wrote {fitted.write(output)}. Use it with --device {output}")
    else:
        click.echo(fitted.to_json().rstrip())
