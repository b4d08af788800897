"""The installed `airflow-kueue` command, as a process."""

import subprocess
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from airflow_provider_kueue.cli.main import main
from tests.support.driving import Story

COMMAND = Path(sys.executable).with_name("airflow-kueue")


class Command:
    """Its standard error arrives in `story` as it is written."""

    def __init__(self, verb, kubeconfig, *arguments, quiet=False):
        self.story = Story(verb)
        self.story.disabled = quiet
        self.process = subprocess.Popen(
            [COMMAND, verb, "--kubeconfig", kubeconfig, *arguments],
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
    """In this process, which is quicker. Returns the exit code, standard output and error."""
    with redirect_stdout(StringIO()) as output, redirect_stderr(StringIO()) as errors:
        code = main([verb, "--kubeconfig", str(kubeconfig), *map(str, arguments)])
    return code, output.getvalue(), errors.getvalue()
