"""Run the sparsedb server from Python.

The wheel installs the `sparsedb` program. This package starts it for the length of a test, and
gives pytest the `sparsedb_client` and `sparsedb_url` fixtures.
"""

import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from os import environ

__all__ = ["serve"]


def _program() -> str:
    """Prefer the program of this environment, which need not be activated."""
    found = shutil.which("sparsedb", path=sysconfig.get_path("scripts")) or shutil.which("sparsedb")
    if found is None:
        raise FileNotFoundError("the sparsedb program is missing: install the wheel again")
    return found


@contextmanager
def serve(*flags: str) -> Iterator[str]:
    """Run an empty in-memory server on a free port, and yield its URL.

    `flags` go to `sparsedb serve`, as in `serve("--index-lag", "0ms")`.
    """
    command = [_program(), "serve", "--memory", "--port", "0", *flags]
    # Variables meant for the developer's own server must not point a test at real data.
    env = {name: value for name, value in environ.items() if not name.startswith("SPARSEDB_")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            yield _address(server)
        finally:
            server.terminate()


def _address(server: "subprocess.Popen[str]") -> str:
    for line in server.stdout or ():
        if address := re.search(r"https?://\S+:\d+", line):
            return address.group()
    raise RuntimeError(f"sparsedb exited with status {server.wait()}; see its standard error")
