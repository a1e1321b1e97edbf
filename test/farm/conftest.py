import socket
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "python"))
pytest.register_assert_rewrite("matching")


@pytest.fixture(scope="session", autouse=True)
def _require_confinement() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("these tests start Ray, which runs any client's code: use ./dev farm", 1)
