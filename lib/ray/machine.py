"""What a Ray task does on a machine of the cluster: runs one part in a Node process.

The Node process is kept for the Ray worker's next part of the same call, so that the job loads its
modules and models only once.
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

# Ray's cancellation cannot interrupt a blocking call, so reads time out this often.
POLL_SECONDS = 0.2
# The attribute of `sys` in which a Ray worker keeps its Node process. A global would not last,
# because each task gets this module's globals anew.
NODE_ATTRIBUTE = "lancewright_node_process"


class MissingRequirement(Exception):
    """This machine lacks something that parts need. `problem` follows the machine's name."""

    def __init__(self, problem: str, *remedy: str | Json) -> None:
        super().__init__(problem)
        self.remedy = remedy


class NodeProcess:
    """A Node process that runs worker/process.js, and the temporary folder with the job's files."""

    def __init__(self, shipment: Json) -> None:
        program = shutil.which("node")
        if not program:
            raise MissingRequirement(
                "has no node on its PATH", "install Node.js 20.17 or later there"
            )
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

    def send(self, message: Json) -> None:
        self.socket.settimeout(None)
        try:
            self.socket.sendall(json.dumps(message).encode() + b"\n")
        except OSError:
            raise self.exit_error() from None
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
                raise self.exit_error()
            self.received += more
        message = json.loads(self.received[:end])
        del self.received[: end + 1]
        return message

    def stop(self, seconds: float) -> None:
        """Stops the running part, gives it `seconds` to remove its files, and ends the process."""
        deadline = time.monotonic() + seconds
        try:
            self.send({"stop": True})
            while "outcome" not in self.receive(deadline):
                pass
        except OSError:
            pass
        self.end()

    def exit_error(self) -> ChildProcessError:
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
    candidates = [folder / "lancewright" for folder in installs]
    candidates += [Path(shipment["package"])] if shipment["package"] else []
    package = next((path for path in candidates if (path / "package.json").is_file()), None)
    if not package:
        raise MissingRequirement(
            f"has no lancewright in node_modules at or above {project}",
            "install it there",
            ending_in_option("name its folder in ", "project"),
            "in LANCEWRIGHT_PROJECT on that machine",
        )
    version = json.loads((package / "package.json").read_text("utf-8"))["version"]
    if version != shipment["version"]:
        raise MissingRequirement(
            f"has lancewright {version} in {package}", f"install {shipment['version']}"
        )
    return package.resolve()


def unpack(folder: Path, files: dict[str, str], installs: list[Path], package: Path) -> Path:
    """Writes the job's files into `folder`, and gives their root.

    Each folder above the root links to one of the project's node_modules, nearest innermost, so
    that Node resolves the job's packages as it would in the project.
    """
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


def ending_in_option(text: str, option: str) -> Json:
    """A phrase, in the shape of wording.ts, that ends by naming an option of `rayExecutor`."""
    return {"parts": [text, {"option": option, "text": f"the {option} option"}]}


def run_part(shipment: Json, mailbox: "ActorHandle", index: int, part: str) -> Json:
    """Runs a part and gives its outcome. If Node dies, a `ChildProcessError` makes Ray retry."""
    import ray

    node = getattr(sys, NODE_ATTRIBUTE, None)
    if not node or node.id != shipment["task"]["id"] or node.process.poll() is not None:
        if node:
            node.end()
        try:
            node = NodeProcess(shipment)
        except MissingRequirement as missing:
            problem = f"The Ray machine {socket.gethostname()} {missing}."
            return {"failure": problem, "code": "UNSUPPORTED", "remedy": missing.remedy}
        setattr(sys, NODE_ATTRIBUTE, node)
    try:
        node.send({"run": {"task": node.task, "index": index, "part": part}})
        while "event" in (message := node.receive()):
            ray.get(mailbox.post.remote(index, message["event"]))
            node.send({"go": True})
        return message
    except ChildProcessError:
        raise
    except BaseException:
        node.stop(shipment["graceSeconds"])
        raise
