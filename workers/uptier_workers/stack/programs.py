"""Install the stack's programs from conda-forge, once for each user."""

import os
import platform
import shutil
import stat
import sys
from pathlib import Path

from uptier.errors import UnreachableError
from uptier_workers.stack import folders

_SYSTEM_CACHE = Path("/Library/Caches/uptier" if sys.platform == "darwin" else "/var/cache/uptier")


def server_programs() -> Path:
    """The folder that holds `postgres`, `initdb` and `redis-server`."""
    cache = folders.cache()
    # Root runs Postgres as another account, which must be able to reach the program.
    if os.geteuid() == 0 and not _open_to_all(cache):
        cache = _SYSTEM_CACHE
    return _installed(cache, "servers-17", "Postgres and Redis", ["postgresql 17.*", "redis-server >=7"])


def ollama_program() -> Path:
    spec = "ollama >=0.24 cpu*" if sys.platform == "linux" else "ollama >=0.24"
    return _installed(folders.cache(), "ollama", "Ollama", [spec]) / "ollama"


def _open_to_all(folder: Path) -> bool:
    return all(
        each.stat().st_mode & stat.S_IXOTH for each in (*folder.parents[::-1], folder) if each.exists()
    )


def _installed(cache: Path, name: str, title: str, specs: list[str]) -> Path:
    prefix = cache / "programs" / f"{name}-{platform.machine()}"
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
            "Check the network and the free disk space, or configure servers of your own."
        ) from None
    shutil.rmtree(downloads)


def _let_all_read(folder: Path) -> None:
    """Undo a strict umask, which would keep Postgres's account out."""
    for path in folders.tree(folder):
        path.chmod(0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)
