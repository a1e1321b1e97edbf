"""Headless Chromium, driven through its DevTools protocol over a pair of pipes."""

import itertools
import json
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Chromium reads commands from descriptor 3, and answers on 4.
_LAUNCH = 'exec chromium-headless-shell "$@" 3<&0 4>&1 </dev/null >&2'
_FLAGS = [
    "--remote-debugging-pipe",
    "--window-size=1400,1000",
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    # The sandbox refuses to run as root, and needs namespaces that containers lack.
    "--no-sandbox",
]
_NO_BUS = {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
_PATIENCE_S = 120


class Browser:
    """One tab. `events` holds all that it has reported since it last opened a page."""

    def __init__(self, channel: socket.socket) -> None:
        self.events: list[dict[str, Any]] = []
        self._channel = channel
        self._received = b""
        self._numbers = itertools.count(1)
        self._session: dict[str, str] = {}
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ["Page", "Runtime", "Log", "Network"]:
            self.call(f"{domain}.enable")

    def call(self, method: str, **params: Any) -> dict[str, Any]:
        number = next(self._numbers)
        command = {"id": number, "method": method, "params": params} | self._session
        self._channel.sendall(json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != number:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def open(self, page: Path) -> None:
        self.events.clear()
        self.call("Page.navigate", url=page.as_uri())
        self.evaluate("""new Promise((done) =>
            document.readyState === "complete" ? done() : addEventListener("load", done))""")

    def evaluate(self, script: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector: str, of_element: str = "e.textContent") -> list[Any]:
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((e) => {of_element})")

    def click(self, selector: str) -> None:
        """Moves the mouse to the first such element, and clicks there."""
        point = self.evaluate(f"""{{
            const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{ block: "center", inline: "center" }});
            const box = element.getBoundingClientRect();
            ({{ x: box.x + box.width / 2, y: box.y + box.height / 2 }});
        }}""")
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **point)
        for kind in ["mousePressed", "mouseReleased"]:
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    @property
    def complaints(self) -> list[dict[str, Any]]:
        """Returns the console's messages and the uncaught exceptions."""
        kinds = ["Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"]
        return [event for event in self.events if event["method"] in kinds]

    @property
    def requests(self) -> list[str]:
        sent = (event for event in self.events if event["method"] == "Network.requestWillBeSent")
        return [event["params"]["request"]["url"] for event in sent]

    def _receive(self) -> dict[str, Any]:
        while b"\0" not in self._received:
            chunk = self._channel.recv(1 << 20)
            assert chunk, "chromium-headless-shell is missing or has died: ./dev test installs it"
            self._received += chunk
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)


@contextmanager
def launch(folder: Path) -> Iterator[Browser]:
    """Chromium keeps its files in the folder, and reaches neither the network nor the desktop."""
    ours, theirs = socket.socketpair()
    ours.settimeout(_PATIENCE_S)
    command = ["sh", "-c", _LAUNCH, "sh", *_FLAGS, f"--user-data-dir={folder}"]
    with theirs:
        process = subprocess.Popen(command, stdin=theirs, stdout=theirs, env=os.environ | _NO_BUS)
    with ours, process:
        try:
            yield Browser(ours)
        finally:
            process.terminate()
