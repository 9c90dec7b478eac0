"""Run with `python -c`: imports the bridge from sources sent on standard input, and starts it."""

import sys

# Files in the user's folder must not shadow the standard library.
sys.path[:] = filter(None, sys.path)
if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("Ray needs Python 3.10 or later")

import importlib.abc
import importlib.machinery
import json
import types

start = json.loads(sys.stdin.buffer.readline())


class Embedded(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: object, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name in start["sources"] else None

    def exec_module(self, module: types.ModuleType) -> None:
        exec(compile(start["sources"][module.__name__], module.__name__, "exec"), vars(module))


sys.meta_path.insert(0, Embedded())
importlib.import_module("tindra_bridge").main(start["settings"])
