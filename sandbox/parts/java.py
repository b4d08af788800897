"""A Java runtime that starts quickly, for the images and for the host."""

import shutil
from pathlib import Path

from sandbox.commands import run

MODULES = (
    "java.se,jdk.charsets,jdk.crypto.ec,jdk.httpserver,jdk.incubator.vector,jdk.localedata,"
    "jdk.management,jdk.naming.dns,jdk.net,jdk.security.auth,jdk.security.jgss,jdk.unsupported,"
    "jdk.zipfs"
)
# Short jobs never repay the optimising compiler or a concurrent collector. The serial collector is
# chosen indirectly, because naming it would clash with a job that names another.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+NeverActAsServerClassMachine"


def link_runtime(folder: Path, jdk: Path) -> None:
    folder.rmdir()  # jlink insists on creating it.
    run(
        jdk / "lib/jvm/bin/jlink",
        f"--add-modules={MODULES}",
        f"--add-options={QUICK_START}",
        "--include-locales=en",
        "--no-header-files",
        "--no-man-pages",
        f"--output={folder}",
    )
    # The JDK was linked against conda's libraries, which it also looks for beside its own.
    for library in ("libz.so.1", "libstdc++.so.6", "libgcc_s.so.1"):
        shutil.copyfile(jdk / "lib" / library, folder / "lib" / library)
    run(folder / "bin/java", "-Xshare:dump")
