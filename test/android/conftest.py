import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "python"))
pytest.register_assert_rewrite("matching", "phones")

from confine import is_confined  # noqa: E402
from graphs import Graph, normal, weight  # noqa: E402
from phones import Phone, attach  # noqa: E402
from programs import ROOT, output_of  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def _require_confinement() -> None:
    if not is_confined():
        pytest.exit("these tests start adbd, which is an open root shell: use ./dev android", 1)


@pytest.fixture
def phone(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Phone]:
    """The only device. It has this machine's processor, and so takes this machine's server."""
    monkeypatch.setenv("PUMICE_SERVER", str(ROOT / "build/bin/pumice-server"))
    with attach(tmp_path / "phone") as phone:
        yield phone


@pytest.fixture(scope="session")
def stand_in_ndk() -> Path:
    return Path(__file__).with_name("ndk")


@pytest.fixture(scope="session")
def built(tmp_path_factory: pytest.TempPathFactory, stand_in_ndk: Path) -> Path:
    """What `pumice build-android` makes with no flatc or header but those of its archive."""
    folder = tmp_path_factory.mktemp("built") / "pour l'appareil"
    environment = ["env", "-u", "CONDA_PREFIX", f"CCACHE_BASEDIR={os.environ['HOME']}"]
    environment.append(f"ANDROID_NDK_HOME={stand_in_ndk}")
    command = [sys.executable, "-m", "pumice", "build-android"]
    output_of(*environment, *command, "--output", folder)
    return folder


@pytest.fixture(scope="session")
def network() -> Graph:
    """A stem, a residual block, an inverted residual block and a head."""
    return Graph(
        """
        [stem] a = Conv<strides=[2,2], pads=[2,2,2,2]>(image, w0, b0)
        b = Relu(a)
        [pool] c = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(b)
        [first] d = Conv<pads=[1,1,1,1]>(c, w1)
        e = Relu(d)
        [second] f = Conv<pads=[1,1,1,1]>(e, w2)
        g = Add(f, c)
        [expand] h = Conv(g, w3)
        i = HardSwish(h)
        [depthwise] j = Conv<group=40, pads=[1,1,1,1]>(i, w4)
        [project] k = Conv(j, w5)
        l = Add(k, g)
        [average] m = GlobalAveragePool(l)
        n = Flatten(m)
        [head] logits = Gemm<transB=1>(n, w6)
        """,
        outputs=["logits", "l"],
        image=normal(1, 3, 45, 37),
        w0=weight(18, 3, 5, 5),
        b0=weight(18),
        w1=weight(18, 18, 3, 3),
        w2=weight(18, 18, 3, 3),
        w3=weight(40, 18, 1, 1),
        w4=weight(40, 1, 3, 3),
        w5=weight(18, 40, 1, 1),
        w6=weight(10, 18),
    )
