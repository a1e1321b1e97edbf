"""The `build-android` command. Its docstring is its help."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .._android.build import ABIS, build, copy_results
from .interrupts import saving


def build_android(
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="Where to put the files.")
    ] = Path("pumice-android"),
    abi: Annotated[str, Option(metavar="|".join(ABIS), help="The device's processor.")] = ABIS[0],
) -> None:
    """Build pumice-server, libpumice.so and pumice.h for Android.

    It takes the NDK in ANDROID_NDK_HOME, or else the Android SDK's newest.
    """
    built = build(abi)
    with saving:
        copies = copy_results(built, output)
    print(*copies, sep="\n")
