"""Install programs from conda-forge, once for each user."""

import platform
import shutil
import stat
import sys
from pathlib import Path

from uptier import folders
from uptier.errors import UnreachableError


def prefix_of(cache: Path, name: str) -> Path:
    """Exists once the programs have been installed."""
    return cache / "programs" / f"{name}-{platform.machine()}"


def installed(cache: Path, name: str, title: str, specs: list[str]) -> Path:
    """The folder that holds the programs."""
    prefix = prefix_of(cache, name)
    if not prefix.exists():
        with folders.locked(folders.create(prefix.parent, 0o755) / f"{name}.lock"):
            if not prefix.exists():
                print(f"Installing {title} from conda-forge into {prefix} (once)...", file=sys.stderr)
                with folders.staged(prefix) as staging:
                    _install(title, specs, staging, prefix)
                    _let_all_read(staging)
    return prefix / "bin"


def _install(title: str, specs: list[str], staging: Path, prefix: Path) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    downloads = staging / "downloads"

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, staging, cache_dir=downloads, alternative_target_prefix=prefix)

    try:
        # In a thread, as the caller may be running an event loop of its own.
        with ThreadPoolExecutor() as thread:
            thread.submit(asyncio.run, install()).result()
    except Exception as error:  # rattler's errors share no narrower base.
        raise UnreachableError(
            f"Could not install {title} from conda-forge: {str(error).strip()}\n"
            "Check the network and the free disk space, or use an installation of your own."
        ) from None
    shutil.rmtree(downloads)


def _let_all_read(folder: Path) -> None:
    """Undo a strict umask, which would keep Postgres's account out."""
    for path in folders.tree(folder):
        path.chmod(0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)
