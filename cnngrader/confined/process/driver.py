"""nbclient, in a thread beside the kernel, so that the grader never reads a ZMQ message."""

import asyncio
import json
import os
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient
from nbclient import NotebookClient
from nbformat import NotebookNode

from cnngrader.confined.process.kernel import ADDRESS, start_kernel
from cnngrader.records.events import LEFT_OUT, MAX_IMAGE, PROGRESS, SIGNATURES, Reporter, shorten

DRAIN_SECONDS = 0.2


class _Connection(AsyncKernelClient):
    def _make_url(self, channel: str) -> str:
        return ADDRESS.format(getattr(self, f"{channel}_port"))

    async def is_alive(self) -> bool:
        return True


class _Client(NotebookClient):
    """Passes each output on as it comes, so that a crash loses none."""

    report: Reporter
    clear_next = False

    def process_message(self, msg: dict[str, Any], cell: NotebookNode, cell_index: int) -> None:
        with suppress(LookupError, TypeError, AttributeError, ValueError):  # a forged message
            kind, content = msg["msg_type"], msg["content"]
            if kind == "status":
                self.clear_next = False
                super().process_message(msg, cell, cell_index)
            elif kind == "clear_output":
                self.clear_next = True
                if not content["wait"]:
                    self.report.send("clear")
            elif kind == "stream":
                self._show("stderr" if content["name"] == "stderr" else "text", content["text"])
            elif kind == "error":
                self._show("error", "\n".join(content["traceback"]))
            elif kind in ("display_data", "execute_result"):
                self._display(content["data"])

    def _display(self, data: dict[str, Any]) -> None:
        if PROGRESS in data:
            self.report.send("progress", data[PROGRESS])
        elif not (image := next((kind for kind in SIGNATURES if kind in data), None)):
            self._show("text", data["text/plain"] + "\n")
        elif len(data[image]) <= MAX_IMAGE:
            self._show(image, data[image])
        else:
            self._show("text", LEFT_OUT.lstrip())

    def _show(self, kind: str, content: str) -> None:
        if self.clear_next:
            self.clear_next = False
            self.report.send("clear")
        self.report.send("output", kind, content if kind in SIGNATURES else shorten(content))


def run_notebook(sources: Sequence[str], entry: Callable[[Any], Any], report: Reporter) -> None:
    app = start_kernel()
    after_last_cell = entry(app.shell)

    def finish() -> None:
        with report.last_step():
            if after_last_cell:
                after_last_cell()

    def drive() -> None:
        try:
            with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
                runner.run(_execute(app, sources, report))
        except BaseException:  # a broken library, or what a cell did to the process
            with suppress(OSError):
                os.write(2, traceback.format_exc().encode(errors="replace"))
            report.give_up()
        report.send("cell", None)
        app.kernel.io_loop.add_callback(finish)

    app.kernel.start()
    threading.Thread(target=drive, daemon=True).start()
    app.kernel.io_loop.start()


async def _execute(app: Any, sources: Sequence[str], report: Reporter) -> None:
    # nbclient and IPython both skip a blank cell, which would shift the cells' numbers.
    cells = [
        NotebookNode(cell_type="code", source=source if source.strip() else "pass", metadata={})
        for source in sources
    ]
    client = _Client(NotebookNode(cells=cells), allow_errors=True, record_timing=False)
    client.report = report
    connection: Any = _Connection(
        context=zmq.asyncio.Context.shadow(app.context.underlying),
        shell_port=app.shell_port,
        iopub_port=app.iopub_port,
    )
    client.kc = connection
    connection.session.key = b""
    connection.session.pack, connection.session.unpack = app.session.pack, json.loads
    connection.allow_stdin = False
    connection.context.rcvhwm = 0
    connection.start_channels(stdin=False, hb=False, control=False)
    # ZMQ drops messages until a subscriber is connected, so ping until one arrives.
    while not await connection.iopub_channel.socket.poll(1):
        app.session.send(app.iopub_socket, "ready")

    def drain() -> None:
        app.printed.drain()
        asyncio.get_running_loop().call_later(DRAIN_SECONDS, drain)

    drain()
    for index, cell in enumerate(cells):
        report.send("cell", index + 1)
        await client.async_execute_cell(cell, index)
