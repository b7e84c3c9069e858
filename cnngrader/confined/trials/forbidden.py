"""Hears which library functions run during a case, whatever names they are called by."""

import gc
import inspect
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pkgutil import resolve_name
from types import CodeType, FrameType, ModuleType
from typing import Any

_USES_OF_A_CLASS = {"__init__", "__call__"}


class Heard:
    def __init__(self) -> None:
        self._code: dict[CodeType, str] = {}  # with the name of its module
        self._native: set[tuple[str, str]] = set()
        self._classes: set[type] = set()
        self.is_complete = True

    @contextmanager
    def listening(self) -> Iterator[None]:
        earlier, hear = sys.getprofile(), self._hear
        collects = gc.isenabled()
        gc.disable()  # a collection runs the code of any library that is loaded
        threading.setprofile(hear)
        sys.setprofile(hear)
        try:
            yield
        finally:
            self.is_complete = sys.getprofile() is hear
            sys.setprofile(earlier)
            threading.setprofile(earlier)
            if collects:
                gc.enable()

    def _hear(self, frame: FrameType, event: str, native: Any) -> None:
        if event == "c_call":
            self._native.add(_native_name(native))
        elif event == "call":
            code = frame.f_code
            self._code[code] = frame.f_globals.get("__name__", "")
            if code.co_name in _USES_OF_A_CLASS and code.co_argcount:
                self._classes.add(type(frame.f_locals.get(code.co_varnames[0])))

    def among(self, names: list[str]) -> list[str]:
        """Those that were called."""
        return list(filter(self._called, loaded(names)))

    def _called(self, name: str) -> bool:
        try:
            target = resolve_name(name)
        except (AttributeError, ImportError):
            return False
        if not isinstance(target, ModuleType):
            return self._ran(target)
        inside = (f"{module}.".startswith(f"{target.__name__}.") for module in self._code.values())
        return any(inside) or any(map(self._ran, _members(target, _package(name))))

    def _ran(self, target: Any) -> bool:
        if inspect.isclass(target):
            return any(target in kind.__mro__ for kind in self._classes)
        if code := _code_of(target):
            return code in self._code
        return _is_native(target) and _native_name(target) in self._native


def loaded(names: list[str]) -> list[str]:
    """A library that is not loaded has not been called, and need not be loaded to know it."""
    return [name for name in names if _package(name) in sys.modules]


@contextmanager
def unheard() -> Iterator[None]:
    """For our own work in the middle of a case."""
    hear = sys.getprofile()
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.setprofile(hear)


def why_not_watchable(name: str) -> str | None:
    if name == _package(name) or not find_spec(_package(name)):
        return None  # any package can be watched, and one that is not installed is never called
    try:
        target = resolve_name(name)
    except (AttributeError, ImportError):
        return "there is no such function, class or module"
    if inspect.isclass(target):
        is_heard = any(_code_of(getattr(target, use, None)) for use in _USES_OF_A_CLASS)
    else:
        is_heard = isinstance(target, ModuleType) or bool(_code_of(target)) or _is_native(target)
    return None if is_heard else "it runs wholly in native code, where its calls cannot be seen"


def _members(module: ModuleType, package: str) -> Iterator[Any]:
    """The package's own, and not what the module imported from elsewhere."""
    for name, member in list(vars(module).items()):
        home = getattr(member, "__module__", None)
        is_own = _package(home) == package or (home is None and inspect.isbuiltin(member))
        if is_own and not name.startswith("_"):
            yield member


def _code_of(target: Any) -> CodeType | None:
    """Past its decorators, whose code many functions share."""
    return getattr(inspect.unwrap(target), "__code__", None)


def _is_native(target: Any) -> bool:
    return inspect.isbuiltin(target) or inspect.ismethoddescriptor(target)


def _native_name(native: Any) -> tuple[str, str]:
    """A method is bound anew for each call, so it is known by its package and its name."""
    module, bound = getattr(native, "__module__", None), getattr(native, "__self__", None)
    owner = getattr(native, "__objclass__", None if bound is None else type(bound))
    # OpenCV's functions name no module, and `cv2.split` must not pass for `str.split`.
    return _package(module or (owner.__module__ if owner else id(native))), native.__name__


def _package(name: object) -> str:
    return str(name).partition(".")[0]
