"""The `build-android` command. Its docstring is its help."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .._android.build import ABIS, build, copy_results


def build_android(
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="Where to put the files.")
    ] = Path("pumice-android"),
    abi: Annotated[str, Option(metavar="|".join(ABIS), help="The device's processor.")] = ABIS[0],
    ndk: Annotated[
        Path | None, Option(metavar="FOLDER", help="By default, the Android SDK's newest NDK.")
    ] = None,
) -> None:
    """Build pumice-server, libpumice.so and pumice.h for Android."""
    for file in copy_results(build(abi, ndk), output):
        print(file)
