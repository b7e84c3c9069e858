"""Makes habits from Colab and Kaggle harmless: installs, mounts, uploads, windows and paths."""

import ast
import getpass
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import wrapt
from IPython.core.interactiveshell import InteractiveShell

from cnngrader.confined.exporting import SCALAR, clip
from cnngrader.confined.notebook import downloads
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.stand_ins import StandIns, imitate_package

_HOSTED_PATH = re.compile(r"(?:^|(?<=[\s='\"]))(?=/(?:content|kaggle|tmp|root)(?:[/\s'\"]|$))")
_INSTALLS = re.compile(r"\b(pip[\d.]*|conda|mamba|apt|apt-get) +(-\S+ +)*(\w*install|update)\b")
_FETCHES = re.compile(r"\s*(wget|curl|kaggle|gdown|git +clone)\b")
_IDLE_MAGICS = ("tensorboard", "tensorflow_version", "load_ext", "reload_ext", "autoreload")


class NeedsAPerson(BaseException):
    """Not an `Exception`, so that a loop which asks again and again comes to an end."""


class Rewriter(ast.NodeTransformer):
    def __init__(self, journal: Journal) -> None:
        self._scratch, self._stand_ins = journal.scratch, StandIns(journal)

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        """`/content` and its like move into the scratch folder."""
        if not isinstance(node.value, str):
            return node
        text = re.sub(r"^\.\./input(?=/|$)", "/kaggle/input", node.value)
        if _HOSTED_PATH.match(text):
            path, parts = self._scratch / text[1:], Path(text).parts
            node.value = f"{self._scratch}{text}"
            with suppress(OSError, ValueError):
                if parts[1:3] == ("kaggle", "input"):
                    self._stand_ins.fill_kaggle_input(path, parts[3:])
                (path if path.parent == self._scratch else path.parent).mkdir(parents=True)
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.JoinedStr:
        """Of an f-string's own text, only the start is the start of a path."""
        node.values = [
            part if at and isinstance(part, ast.Constant) else self.visit(part)
            for at, part in enumerate(node.values)
        ]
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        """`int(y_train[i])` worked on the NumPy that notebooks were written for."""
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("int" | "float"), [value], []) if not isinstance(
                value, ast.Starred | ast.Constant
            ):
                node.args = [ast.Call(ast.Name(SCALAR, ast.Load()), [value], [])]
        return node


class _Arguments(list[str]):
    """`sys.argv`, as empty as a script's to a parser, but with a kernel's two items if asked."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and len(self) == 1 and index in (1, 2):
            return ["-f", "kernel.json"][index - 1]
        return super().__getitem__(index)


def imitate_colab(shell: InteractiveShell, journal: Journal) -> None:
    def ask(*_: Any, **__: Any) -> str:
        journal.asked_a_person += 1
        if journal.asked_a_person > 3:
            raise NeedsAPerson("nobody is there to type an answer")
        return ""

    def upload(*_: Any, **__: Any) -> dict[str, bytes]:
        ask()
        return {}

    def mount(*_: Any, **__: Any) -> None:
        journal.note("Google Drive is not mounted here: only what you handed in can be read.")
        for name in ("MyDrive", "My Drive"):
            (journal.scratch / "content" / "drive" / name).mkdir(parents=True, exist_ok=True)

    def skip_install(_: str) -> None:
        journal.note("Install commands were skipped: your code ran on the grader's own packages.")

    run_command = shell.system

    def system(command: str) -> None:
        command = shell.var_expand(command, depth=1)
        command = re.sub(f"{re.escape(str(journal.scratch))}(?=/)", "", command)
        command = _HOSTED_PATH.sub(lambda _: str(journal.scratch), command)
        if _INSTALLS.search(command):
            skip_install(command)
        elif not _FETCHES.match(command):
            run_command(command.replace("{", "{{").replace("}", "}}").replace("$", "$$"))
        elif not downloads.imitate_command(command, journal):
            journal.note(f"`{clip(command.split()[0])}` was skipped: there is no network here.")

    shell.system = system  # type: ignore[method-assign]
    for name in ("pip", "conda", "mamba", "uv"):
        shell.register_magic_function(skip_install, magic_name=name)
    for name in (*_IDLE_MAGICS, "matplotlib"):
        shell.register_magic_function(_nothing, magic_name=name)
    shell.user_ns.update(exit=sys.exit, quit=sys.exit, input=ask, __file__="submission.py")
    # ipykernel puts its own `input` into builtins for each cell.
    kernel = shell.kernel  # type: ignore[attr-defined]
    kernel.raw_input = kernel.getpass = getpass.getpass = ask
    windows = {"imshow": _nothing, "waitKey": lambda *_: 27, "destroyAllWindows": _nothing}
    wrapt.register_post_import_hook(lambda cv2: vars(cv2).update(windows), "cv2")
    os.environ.update(PIP_NO_INDEX="1", PIP_DRY_RUN="1")
    sys.argv = _Arguments(["ipykernel_launcher.py"])
    kill = os.kill

    def restart(*_: Any, **__: Any) -> None:
        journal.note("A restart of the runtime was skipped: nothing had been installed.")

    def kill_unless_restarting(pid: int, number: int, /) -> None:
        ends_us = pid == own_pid == os.getpid() and number in (9, signal.SIGTERM)
        restart() if ends_us else kill(pid, number)

    os.kill, kernel.do_shutdown, own_pid = kill_unless_restarting, restart, os.getpid()
    download = StandIns(journal).download_from_kaggle
    imitate_package(
        "kagglehub", dataset_download=download, competition_download=download, login=_nothing
    )
    _add_package(
        "google.colab",
        drive={"mount": mount, "flush_and_unmount": _nothing},
        files={"upload": upload, "download": _nothing, "view": _nothing},
        patches={"cv2_imshow": _nothing},
        output={"clear": _nothing, "enable_custom_widget_manager": _nothing, "eval_js": ask},
        userdata={"get": ask},
        auth={"authenticate_user": _nothing},
        runtime={"unassign": _nothing},
    )


def _nothing(*_: Any, **__: Any) -> None:
    return None


def _add_package(name: str, **modules: dict[str, Any]) -> None:
    parent_name, _, own_name = name.partition(".")
    package = sys.modules[name] = ModuleType(name)
    package.__path__ = []
    setattr(__import__(parent_name), own_name, package)  # protobuf provides `google`
    for module_name, members in modules.items():
        module = sys.modules[f"{name}.{module_name}"] = ModuleType(f"{name}.{module_name}")
        vars(module).update(members)
        setattr(package, module_name, module)
