"""A bundle as files: a folder with a manifest that vouches for the rest. It holds no code and no pickle."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from uptier.config import explain
from uptier.errors import RefusedError
from uptier.routing.features import SERIALISATION
from uptier_schemas.bundles import BUNDLE_FORMAT, Manifest

MANIFEST = "manifest.json"
STARTER_FOLDER = Path(__file__).parent / "starter"
MAX_BUNDLE_BYTES = 200_000_000


def seal(folder: Path, manifest: Manifest) -> None:
    """Write the manifest for the files that are in the folder."""
    files = {file.name: _digest(file) for file in sorted(folder.iterdir()) if file.name != MANIFEST}
    (folder / MANIFEST).write_text(
        manifest.model_copy(update={"files": files}).model_dump_json(indent=2) + "\n"
    )


def read_manifest(folder: Path) -> Manifest:
    """Refuses a bundle that is damaged, or that was trained on another view of a thread than ours."""
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if (found := fields["format"]) != BUNDLE_FORMAT:
            raise RefusedError(f"The bundle has format {found}, and this Uptier reads {BUNDLE_FORMAT}.")
        manifest = Manifest.model_validate(fields)
    except ValidationError as error:
        raise RefusedError(
            f"The bundle's {MANIFEST} is damaged. {explain(error, Manifest, 'field')}"
        ) from None
    except (OSError, ValueError, LookupError, TypeError):
        raise RefusedError(
            f"That is not a bundle: it has no readable {MANIFEST}. `uptier router train` makes one."
        ) from None
    if manifest.serialisation != SERIALISATION:
        raise RefusedError(
            f"The bundle was trained on serialisation {manifest.serialisation}, "
            f"and this Uptier has {SERIALISATION}. Export and train again."
        )
    present = {file.name: file for file in folder.iterdir() if file.is_file()}
    if sum(present[name].stat().st_size for name in manifest.files if name in present) > MAX_BUNDLE_BYTES:
        raise RefusedError(f"The bundle is over the limit of {MAX_BUNDLE_BYTES // 1_000_000} MB.")
    for name, digest in manifest.files.items():
        if name not in present or _digest(present[name]) != digest:
            raise RefusedError(f"The bundle's {name} is missing, or is not the one that it was trained with.")
    return manifest


def id_of(manifest: Manifest) -> str:
    return "bundle_" + sha256(manifest.model_dump_json().encode()).hexdigest()[:16]


def pack(folder: Path, manifest: Manifest) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in (MANIFEST, *manifest.files):
            archive.writestr(name, (folder / name).read_bytes())
    return buffer.getvalue()


@contextmanager
def unpacked(archive: bytes) -> Iterator[Path]:
    """An empty archive stands for the starter."""
    if not archive:
        yield STARTER_FOLDER
        return
    with TemporaryDirectory(prefix="uptier-") as folder:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
        yield Path(folder)


def peek(archive: bytes) -> Manifest:
    folder = zipfile.Path(io.BytesIO(archive)) if archive else STARTER_FOLDER
    return Manifest.model_validate_json((folder / MANIFEST).read_bytes())


def _digest(file: Path) -> str:
    return sha256(file.read_bytes()).hexdigest()
