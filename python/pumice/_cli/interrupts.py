"""Ends a command soon after Ctrl-C, even in the compiler or a driver, where Python cannot."""

import os
import signal
import threading
import time

# For the command to stop by itself, and so to clean up on a phone.
_GRACE_S = 2

saving = threading.Lock()
"""Held while a file is written, so that no part of one is left behind."""


def watch_for_interrupt() -> None:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def watch() -> None:
        while os.read(reader, 1)[0] != signal.SIGINT:
            pass
        time.sleep(_GRACE_S)
        with saving:
            os._exit(128 + signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()
