"""Modules that a function imports while it runs, and that the next run must not find as it left
them."""

import sys
from types import FrameType


class LateImports:
    """An import hook that finds nothing, and notes what the job's own code asks for.

    What a library imports for itself is part of that library. The standard library is left out
    too: most of it is loaded before any job, and `settings` watches what it keeps.
    """

    def __init__(self, module: str) -> None:
        """Made before the job's folders are on the path."""
        self._package = module.partition(".")[0]
        self._installed = tuple(sys.path)
        self._asked: list[str] = []
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            return
        frame: FrameType | None = sys._getframe(1)
        while frame and _package_of(frame) in sys.stdlib_module_names:
            frame = frame.f_back
        if frame and self._is_own(_package_of(frame)):
            self._asked.append(name)

    def take(self) -> bool:
        """Whether any has been loaded since this was last asked."""
        if not self._asked:
            return False
        asked, self._asked = self._asked, []
        return any(name in sys.modules for name in asked)

    def _is_own(self, package: str) -> bool:
        if package == self._package:
            return True
        module = sys.modules.get(package)
        places = [getattr(module, "__file__", None) or "", *getattr(module, "__path__", ())]
        return not any(place.rpartition("/")[0] in self._installed for place in places)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
