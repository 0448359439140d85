"""The choice between NumPy and Numba, and loops that are written once for both."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Any, cast
from zlib import crc32

lazy from numba import njit
lazy from numba.extending import overload

from somwatch.errors import InputError, import_extra

type AnyFunction = Callable[..., Any]

_NUMBA_LOAD_SECONDS = 0.7
# Not the flags that promise no NaN or infinity: NaN means a missing value here. Even these
# can make `isfinite` of a sum always true, so ask `isnan` of anything that was just computed.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}
_TRUNCATED = (EOFError, UnpicklingError)

_unregistered: list[tuple[AnyFunction, AnyFunction]] = []
_numpy_seconds = 0.0


def get_forced_backend() -> str:
    """`numpy` or `numba` from SOMWATCH_BACKEND, or an empty string."""
    name = os.environ.get("SOMWATCH_BACKEND", "")
    if name not in ("", "numpy", "numba"):
        raise InputError(f'SOMWATCH_BACKEND is "{name}". Set it to numpy or numba.')
    if name == "numba":
        import_extra("numba", "fast")
    return name


@cache
def _is_numba_installed() -> bool:
    return find_spec("numba") is not None


def wants_numba(numpy_seconds: float) -> bool:
    """For the map library: true once the `numpy_seconds` of all calls exceed Numba's load time."""
    global _numpy_seconds
    if forced := get_forced_backend():
        return forced == "numba"
    _numpy_seconds += numpy_seconds
    return _numpy_seconds > _NUMBA_LOAD_SECONDS and _is_numba_installed()


def jit[Function: AnyFunction](function: Function, *, fastmath: bool = False) -> Function:
    """Compile with Numba, without the GIL, and cached on disk wherever that works."""
    while _unregistered:
        called, kernel = _unregistered.pop()
        overload(called, strict=False, jit_options={"error_model": "numpy"})(_giving(kernel))
    decorate = partial(njit, nogil=True, error_model="numpy", fastmath=fastmath and _FAST_MATH)
    try:
        compiled = decorate(_named_by_sources(function), cache=True)
    except RuntimeError:  # Numba found no writable cache directory
        return cast(Function, decorate(function))

    def run(*arguments: Any) -> Any:
        # Compiled code raises none of these errors, so they come before anything has run.
        nonlocal compiled
        try:
            return compiled(*arguments)
        except _TRUNCATED:
            with suppress(OSError):
                compiled.recompile()  # which empties its cache
        except OSError:  # on a full disk the code is compiled by now, only not saved
            pass
        try:
            return compiled(*arguments)
        except (*_TRUNCATED, OSError):
            compiled = decorate(function)
            return compiled(*arguments)

    return cast(Function, run)


def _giving(function: AnyFunction) -> AnyFunction:
    return lambda *_: function


def _named_by_sources(function: AnyFunction) -> AnyFunction:
    # Numba's cache watches one file, and would run stale code after a change to a callee's file.
    directory = Path(sys.modules[function.__module__].__file__ or "").parent
    digest = crc32(b"".join(path.read_bytes() for path in sorted(directory.rglob("*.py"))))
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    copy.__qualname__ = f"{function.__name__}_{digest:08x}"
    return copy


def jitable[Function: AnyFunction](function: Function) -> Function:
    """Let compiled code call this plain function."""
    _unregistered.append((function, function))
    return function


def compiled_form_of[Function: AnyFunction](
    numpy_form: AnyFunction,
) -> Callable[[Function], Function]:
    """Make compiled code run the decorated kernel wherever it calls `numpy_form`."""

    def register(kernel: Function) -> Function:
        _unregistered.append((numpy_form, kernel))
        return kernel

    return register


class Loop[Function: AnyFunction]:
    """A sequential loop, written once: `plain` as it stands, and `compiled` on first use."""

    def __init__(self, plain: Function) -> None:
        self.plain = plain

    @cached_property
    def compiled(self) -> Function:
        return jit(self.plain)

    def suited_to(self, plain_seconds: float) -> Function:
        return self.compiled if wants_numba(plain_seconds) else self.plain


class Kernel[**Parameters, Result]:
    """A detector kernel. It runs `plain_form` until `load` has returned, and then `loop_form`.

    Both forms give the same results up to rounding, so another thread may call `load` at any time.
    """

    def __init__(
        self, plain_form: Callable[Parameters, Result], loop_form: Callable[Parameters, Result]
    ) -> None:
        self._plain_form, self._loop_form = plain_form, loop_form
        self._is_loaded = False

    @cached_property
    def _compiled(self) -> Callable[Parameters, Result]:
        return jit(self._loop_form, fastmath=True)

    def load(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> None:
        """If Numba is available, compile for the types of these sample `arguments`."""
        if not self._is_loaded and _is_numba_installed() and get_forced_backend() != "numpy":
            self._compiled(*arguments, **keywords)
            self._is_loaded = True

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        forced = get_forced_backend()
        is_compiled = forced == "numba" if forced else self._is_loaded
        return (self._compiled if is_compiled else self._plain_form)(*arguments, **keywords)
