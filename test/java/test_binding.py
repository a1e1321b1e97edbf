"""The Java binding, from Kotlin on the JVM. BindingTest.kt has the cases."""

import os
import re
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "python"))

import pumice
from graphs import parse
from programs import ROOT, output_of, run
from pumice._android.aar import compile_classes

SOURCE = Path(__file__).with_name("BindingTest.kt")
CASES = re.findall(r"^    fun (\w+)\(\)", SOURCE.read_text(), re.M)

ADD = """main(float[N,2] x, float[1] step) => (float[N,2] sum, float[N,2] twice) {
    sum = Add(x, step)
    twice = Add(x, x)
}"""
APPEND = """main(float[1,2] row, float[P,2] past) => (float[2] total, float[T,2] present) {
    present = Concat<axis=0>(past, row)
    axis = Constant<value=int64[1] {0}>()
    total = ReduceSum<keepdims=0>(present, axis)
}"""
DRAW = "main(float[4] x) => (float[4] y) { y = RandomUniformLike(x) }"
COUNT = """main(int64 n, float[1] x) => (float[1] y) {
    y = Loop(n, "", x) <body = turn(int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        one = Constant<value=float {1}>()
        b = Add(a, one)
    }>
}"""
# Its classes are the quarters of the picture, row by row, and its scores how red they are.
CORNERS = """main(float[1,3,8,8] image) => (float[1,1,2,2] scores) {
    red = Constant<value=float[1,3,1,1] {1, -1, -1}>()
    redness = Conv(image, red)
    scores = AveragePool<kernel_shape=[4,4], strides=[4,4]>(redness)
}"""


def write_modules(folder: Path) -> None:
    add = pumice.Entry(parse(ADD), shapes={"N": pumice.Dim("n", max=4)})
    cache = {"shapes": {"P": pumice.Dim("past", min=0, max=8)}, "state": {"past": "present"}}
    camera = pumice.Image("yuv420", 24, 32, max_row_stride=64)
    modules = {
        "add": pumice.compile({"main": add}, metadata={"étiquette 🪨": "a\0b"}),
        "entries": pumice.compile(
            {"append": pumice.Entry(parse(APPEND), **cache), "draw": pumice.Entry(parse(DRAW))}
        ),
        "count": pumice.compile(parse(COUNT)),
        "corners": pumice.compile(parse(CORNERS), images={"image": camera}),
    }
    for name, module in modules.items():
        module.save(folder / f"{name}.pumice")
    # As in an APK, the module lies at a multiple of 4 bytes.
    (folder / "assets").write_bytes(bytes(12) + (folder / "add.pumice").read_bytes())


@pytest.fixture(scope="module")
def report(tmp_path_factory: pytest.TempPathFactory) -> str:
    """What one JVM prints for all cases."""
    folder = tmp_path_factory.mktemp("java")
    write_modules(folder)
    # With the header that javac writes, the C compiler checks the native methods' types.
    tools = Path(os.environ["JAVA_HOME"], "bin")
    classes = (ROOT / "runtime/jni/java").rglob("*.java")
    output_of(
        tools / "javac", "-Xlint:all,-restricted", "-Werror", "-h", folder, "-d", folder, *classes
    )
    flags = f"-Werror -include {folder / 'org_pumice_Native.h'}"
    flags += f" -isystem {tools}/../include -isystem {tools}/../include/linux"
    settings = ["-GNinja", "-DCMAKE_C_COMPILER=clang", f"-DCMAKE_C_FLAGS={flags}"]
    settings.append(f"-DRUNTIME_LIBRARY={ROOT / 'build/runtime/c/libpumice.so'}")
    output_of("cmake", "-S", ROOT / "runtime/jni", "-B", folder, *settings)
    output_of("cmake", "--build", folder)
    (folder / "pumice.jar").write_bytes(compile_classes(ROOT / "runtime/jni/java"))
    sources = [SOURCE, ROOT / "examples/camera/Classifier.kt"]
    output_of(
        os.environ["KOTLINC"],
        "-J-XX:TieredStopAtLevel=1",
        "-Werror",
        "-include-runtime",
        "-cp",
        folder / "pumice.jar",
        "-d",
        folder / "tests.jar",
        *sources,
    )

    java = [tools / "java", "-Xcheck:jni", "--enable-native-access=ALL-UNNAMED"]
    java += [f"-Djava.library.path={folder}", "-cp", f"{folder}/pumice.jar:{folder}/tests.jar"]
    result = run(*java, "BindingTestKt", folder, *CASES)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize("case", CASES)
def test_case(case: str, report: str) -> None:
    assert f"passed {case}\n" in report, report


def test_the_jvm_has_no_complaint(report: str) -> None:
    assert CASES
    assert [line for line in report.splitlines() if not line.startswith("passed ")] == []
