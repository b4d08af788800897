"""Programs from conda-forge, installed without conda."""

import asyncio
import tempfile
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.locks import locked


def install(prefix: Path, *specs: str) -> None:
    # Imported late: tests that only use a running sandbox should not load the solver.
    import rattler

    downloads = prefix.parent / "conda-downloads"

    async def solve_and_install(packages: Path) -> None:
        # One solve at a time: the first downloads the channel's index for the others.
        with locked(downloads / "index.lock"):
            records = await rattler.solve(
                ["conda-forge"],
                specs,
                gateway=rattler.Gateway(cache_dir=downloads),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
        await rattler.install(records, prefix, cache_dir=packages, show_progress=False)

    with tempfile.TemporaryDirectory(dir=prefix.parent) as packages:
        try:
            asyncio.run(solve_and_install(Path(packages)))
        except Exception as error:  # rattler's exceptions share no narrower base.
            raise SandboxError(f"could not install {', '.join(specs)}: {error}") from error
