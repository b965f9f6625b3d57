"""Running a command under a time limit."""

from __future__ import annotations

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

GRACE_S = 5


class JobError(Exception):
    """A command has failed or run out of time. `output` is what it had printed, and `said` its last words."""

    def __init__(self, command: list[str], is_late: bool, output: bytes, errors: bytes) -> None:
        self.is_late = is_late
        self.output = output.decode(errors="replace")
        self.said = " ".join((errors or output).decode(errors="replace").split())[-300:]
        super().__init__(f"{' '.join(command)} {'ran out of time' if is_late else 'failed'}: {self.said}")


def run(command: list[str], limit: float, env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    """Returns its output, or raises `JobError`."""
    job = subprocess.Popen(
        command,
        env=env,
        cwd=cwd,
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    try:
        output, errors = job.communicate(timeout=limit)
    except subprocess.TimeoutExpired as late:
        raise JobError(command, True, late.stdout or b"", late.stderr or b"") from None
    finally:
        end(job)
    if job.returncode:
        raise JobError(command, False, output, errors)
    return output.decode(errors="replace")


def end(job: subprocess.Popen[bytes]) -> None:
    """A launcher that is asked first takes its ranks with it."""
    for how in signal.SIGTERM, signal.SIGKILL:
        if job.poll() is None:
            os.killpg(job.pid, how)
            with suppress(subprocess.TimeoutExpired):
                job.wait(GRACE_S)
