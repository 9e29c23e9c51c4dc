"""What a Ray task does on a machine of the cluster: runs one part in a Node process.

That process stays for the worker's next part of the same call, with all that the job has loaded.
"""

import atexit
import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ray.actor import ActorHandle

Json = dict[str, Any]

# A cancellation interrupts the task only between calls that wait.
POLL_SECONDS = 0.2
# Where a worker keeps its Node process. Each task gets this module's globals anew.
KEPT = "lancewright_node_process"


class Missing(Exception):
    """This machine lacks something that parts need."""


class NodeProcess:
    def __init__(self, shipment: Json) -> None:
        program = shutil.which("node")
        if not program:
            raise Missing("has no node on its PATH. Install Node.js 20.17 or later there")
        project = Path(os.environ.get("LANCEWRIGHT_PROJECT") or shipment["project"])
        installs = [at / "node_modules" for at in [project, *project.parents]]
        installs = [folder for folder in installs if folder.is_dir()]
        package = find_package(installs, project, shipment)

        self.id: str = shipment["task"]["id"]
        self.folder = Path(tempfile.mkdtemp(prefix="lancewright-job-"))
        root = unpack(self.folder, shipment["files"], installs, package)
        self.task: Json = dict(shipment["task"])
        for name in ("job", "setup"):
            if self.task.get(name):
                self.task[name] = (root / self.task[name]).as_uri()

        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(POLL_SECONDS)
        self.received = bytearray()
        command = [program, package / "dist/worker/process.js", str(theirs.fileno())]
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], cwd=root
        )
        theirs.close()
        atexit.register(self.end)

    def send(self, order: Json) -> None:
        self.socket.settimeout(None)
        try:
            self.socket.sendall(json.dumps(order).encode() + b"\n")
        except OSError:
            raise self.died() from None
        self.socket.settimeout(POLL_SECONDS)

    def receive(self, deadline: float = float("inf")) -> Json:
        searched = 0
        while (end := self.received.find(b"\n", searched)) < 0:
            searched = len(self.received)
            try:
                more = self.socket.recv(1 << 20)
            except TimeoutError:
                if time.monotonic() > deadline:
                    raise
                continue
            except OSError:
                more = b""
            if not more:
                raise self.died()
            self.received += more
        message = json.loads(self.received[:end])
        del self.received[: end + 1]
        return message

    def stop(self, seconds: float) -> None:
        """Lets the part that is running remove its files."""
        deadline = time.monotonic() + seconds
        try:
            self.send({"stop": True})
            while "outcome" not in self.receive(deadline):
                pass
        except OSError:
            pass
        self.end()

    def died(self) -> ChildProcessError:
        status = self.process.wait()
        self.end()
        return ChildProcessError(f"Node ended with status {status} on {socket.gethostname()}")

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.socket.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def find_package(installs: list[Path], project: Path, shipment: Json) -> Path:
    """The project's lancewright, else the coordinator's if this machine has it at the same path."""
    places = [folder / "lancewright" for folder in installs]
    places += [Path(shipment["package"])] if shipment["package"] else []
    package = next((place for place in places if (place / "package.json").is_file()), None)
    if not package:
        raise Missing(
            f"has no lancewright in node_modules at or above {project}. Install it there, or name "
            "its folder in the project option, or in LANCEWRIGHT_PROJECT on that machine"
        )
    version = json.loads((package / "package.json").read_text("utf-8"))["version"]
    if version != shipment["version"]:
        raise Missing(f"has lancewright {version} in {package}. Install {shipment['version']}")
    return package.resolve()


def unpack(folder: Path, files: dict[str, str], installs: list[Path], package: Path) -> Path:
    """Writes the job's files below links to the project's packages, where Node looks for those."""
    for install in reversed(installs):
        (folder / "node_modules").symlink_to(install)
        (folder := folder / "in").mkdir()
    (folder / "node_modules").mkdir()
    (folder / "node_modules/lancewright").symlink_to(package)
    root = folder / "job"
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(base64.b64decode(content))
    return root


def run_part(shipment: Json, mailbox: "ActorHandle", index: int, part: str) -> Json:
    """Gives the part's outcome. A `ChildProcessError` makes Ray try again."""
    import ray

    node = getattr(sys, KEPT, None)
    if not node or node.id != shipment["task"]["id"] or node.process.poll() is not None:
        if node:
            node.end()
        try:
            node = NodeProcess(shipment)
        except Missing as missing:
            message = f"The Ray machine {socket.gethostname()} {missing}."
            return {"failure": message, "code": "UNSUPPORTED"}
        setattr(sys, KEPT, node)
    try:
        node.send({"run": {"task": node.task, "index": index, "part": part}})
        while "event" in (message := node.receive()):
            ray.get(mailbox.tell.remote(index, message["event"]))
            node.send({"go": True})
        return message
    except ChildProcessError:
        raise
    except BaseException:
        node.stop(shipment["graceSeconds"])
        raise
