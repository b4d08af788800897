"""A Spark home, laid out as Spark's own distribution is, from PySpark's source distribution."""

import tarfile
import tempfile
from pathlib import Path

from sandbox.commands import run

PLACES = {
    "deps/bin": "bin",
    "deps/sbin": "sbin",
    "deps/jars": "jars",
    "deps/data": "data",
    "deps/examples": "examples/src/main/python",
    "pyspark": "python/pyspark",
    "lib": "python/lib",
}


def lay_out(home: Path, download: Path, jdk: Path, example_source: Path) -> None:
    (distribution,) = download.glob("*.tar.gz")
    with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        with tarfile.open(distribution, "r|gz") as archive:
            # Python gained extraction filters in 3.11.4.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(scratch)
        (unpacked,) = Path(scratch).iterdir()
        for source, place in PLACES.items():
            (home / place).parent.mkdir(parents=True, exist_ok=True)
            (unpacked / source).rename(home / place)
    for script in [*home.glob("bin/*"), *home.glob("sbin/*")]:
        script.chmod(0o755)
    # Without this file, Spark's scripts take the folder for a source checkout.
    (home / "RELEASE").touch()
    _compile_example(home, jdk / "lib/jvm/bin", example_source)


def _compile_example(home: Path, tools: Path, source: Path) -> None:
    jar = home / "examples/jars/sandbox-examples.jar"
    jar.parent.mkdir()
    with tempfile.TemporaryDirectory() as classes:
        run(tools / "javac", "-proc:none", "-cp", home / "jars/*", "-d", classes, source)
        run(tools / "jar", "--create", "--file", jar, "-C", classes, ".")
