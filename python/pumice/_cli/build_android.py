"""The `build-android` command. Its docstring is its help."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .. import _native
from .._android.aar import make_aar
from .._android.build import ABIS, build, copy_results
from .._android.sdk import find_javac
from .interrupts import saving


def build_android(
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="Where to put the files.")
    ] = Path("pumice-android"),
    abi: Annotated[str, Option(metavar="|".join(ABIS), help="The device's processor.")] = ABIS[0],
    aar: Annotated[
        bool, Option("--aar", help="Write pumice.aar too, for Kotlin and Java.")
    ] = False,
) -> None:
    """Build pumice-server, libpumice.so and pumice.h for Android.

    It takes the NDK in ANDROID_NDK_HOME, or else the Android SDK's newest.
    """
    if aar:
        find_javac()  # Before a build that takes minutes.
    built = build(abi)
    library = make_aar(built, abi) if aar else None
    with saving:
        copies = copy_results(built, output)
        if library:
            copies.append(output / "pumice.aar")
            _native.write_file(copies[-1], library)
    print(*copies, sep="\n")
