"""Archives the runtime's sources with all the headers they need, so an NDK alone can build them.

The archive is reproducible, because its hash is the key under which builds are cached.
"""

import argparse
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--build", type=Path, required=True, help="where flatc wrote its headers")
    parser.add_argument("--sources", type=Path, nargs="+", required=True)
    parser.add_argument("--headers", type=Path, nargs="+", required=True, help="files or folders")
    arguments = parser.parse_args()

    files = {file.resolve().relative_to(ROOT): file for file in arguments.sources}
    for file in arguments.build.glob("runtime/**/*_generated.h"):
        files["build-android" / file.relative_to(arguments.build)] = file
    for header in arguments.headers:
        for file in filter(Path.is_file, [header, *header.rglob("*")]):
            files["include" / file.relative_to(header.parent)] = file

    with ZipFile(arguments.archive, "w") as archive:
        for name, file in sorted(files.items()):
            archive.writestr(ZipInfo(str(name)), file.read_bytes(), ZIP_DEFLATED)


if __name__ == "__main__":
    main()
