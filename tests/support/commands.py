"""The installed `airflow-kueue` command, as a process."""

import subprocess
import sys
import threading
from pathlib import Path

from tests.support.runs import Story

COMMAND = Path(sys.executable).with_name("airflow-kueue")


class Command:
    """Its standard error arrives in `story` as it is written."""

    def __init__(self, verb, kubeconfig, *arguments, quiet=False):
        self.story = Story(verb)
        self.story.disabled = quiet
        self.process = subprocess.Popen(
            [COMMAND, verb, "--kubeconfig", kubeconfig, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def finish(self, timeout=240):
        """Returns the exit code and standard output."""
        code = self.process.wait(timeout)
        self._reader.join()
        return code, self.process.stdout.read()

    def _read(self):
        with self.process.stderr as stderr:
            for line in stderr:
                self.story.info("%s", line.rstrip())


def invoke(verb, kubeconfig, *arguments):
    """Returns the exit code, standard output and standard error."""
    command = [COMMAND, verb, "--kubeconfig", kubeconfig, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
    return done.returncode, done.stdout, done.stderr
