"""Ctrl-C takes effect where training can go on afterwards."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupt(threading.Event):
    """It is set by the first Ctrl-C, which raises only inside `allowed`."""

    is_allowed = False

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self.is_allowed = True
        try:
            if self.is_set():
                raise KeyboardInterrupt
            yield
        finally:
            self.is_allowed = False


@contextmanager
def deferred_interrupt() -> Iterator[Interrupt]:
    """The first Ctrl-C only sets the event. A second one interrupts at once, as usual."""
    pressed = Interrupt()
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed
        return

    def note(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pressed.set()
        if pressed.is_allowed:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
