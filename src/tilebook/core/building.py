"""Importing a back end, planning and compiling, made safe from `fork` and Ctrl-C.

A forked child has only the thread that forked, so a lock that another one held is never
released. And an import or a compiler that Ctrl-C stops half way may never work again.
"""

import functools
import logging  # noqa: F401  Its hook must lock after ours, since compilers log.
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

lock = threading.RLock()  # one thread builds at a time
_FREE_AT_FORK: list[Any] = [lock]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold the lock, and keep Ctrl-C waiting until the end. For short steps only."""
    with lock:
        handler = signal.getsignal(signal.SIGINT)
        is_main = threading.current_thread() is threading.main_thread()
        if not (is_main and callable(handler)):
            yield
            return
        waiting: list[Any] = []
        signal.signal(signal.SIGINT, lambda *arguments: waiting.append(arguments))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
            if waiting:
                handler(*waiting[0])


def fork_waits_for(*locks: Any) -> None:
    """Add reentrant locks, in the order in which a builder takes them after `lock`."""
    _FREE_AT_FORK.extend(locks)


def _acquire() -> None:
    for each in _FREE_AT_FORK:
        each.acquire()


def _release() -> None:
    for each in reversed(_FREE_AT_FORK):
        with suppress(RuntimeError):  # Ctrl-C ended the wait for it
            each.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire, after_in_parent=_release, after_in_child=_release
    )

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock that it has up to Python 3.11, which a fork can orphan."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
