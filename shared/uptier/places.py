"""Files and folders that are here or on S3. The rest of the code sees only local paths."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from uptier.errors import NotFoundError, RefusedError

Place = str | Path
"""A path, or `s3://bucket/key`."""


def is_s3(place: Place) -> bool:
    return isinstance(place, str) and place.lower().startswith("s3://")


@contextmanager
def fetched(place: Place) -> Iterator[Path]:
    """The file or folder at `place`, for reading."""
    if not is_s3(place):
        path = Path(place).expanduser()
        if not path.exists():
            raise NotFoundError(f"{place} does not exist.")
        yield path
        return
    with TemporaryDirectory(prefix="uptier-") as scratch:
        with _s3(place) as (bucket, key):
            path = Path(scratch, Path(key).name.lstrip(".") or "bucket")
            found = _objects(bucket, key)
            if not found:
                raise NotFoundError(f"{place} does not exist.")
            for name, within in found.items():
                (path / within).parent.mkdir(parents=True, exist_ok=True)
                bucket.download_file(name, str(path / within))
        yield path


def listed(place: str) -> Iterator[tuple[str, str]]:
    """The URL of the S3 object at `place`, else of each under it with its path from there."""
    with _s3(place) as (bucket, key):
        # A key sorts before all that it is the start of.
        first = next(iter(bucket.objects.filter(Prefix=key).page_size(1)), None)
        if first and first.key == key and not place.endswith("/"):
            yield f"s3://{bucket.name}/{key}", ""
            return
        folder, is_found = f"{key}/" if key else "", False
        for each in bucket.objects.filter(Prefix=folder):
            is_found = True
            if not each.key.endswith("/"):
                yield f"s3://{bucket.name}/{each.key}", each.key.removeprefix(folder)
    if not is_found:
        raise NotFoundError(f"{place} does not exist.")


@contextmanager
def downloaded(url: str, max_bytes: int) -> Iterator[Path]:
    """One S3 object, in a file that has its suffix."""
    with TemporaryDirectory(prefix="uptier-") as scratch:
        path = Path(scratch, f"object{Path(url).suffix[:16]}")
        with _s3(url) as (bucket, _):
            found = bucket.Object(url.split("/", 3)[3]).get()
            with closing(found["Body"]) as body, path.open("wb") as file:
                if found["ContentLength"] > max_bytes:
                    raise RefusedError(f"It is too large: over the limit of {max_bytes // 1_000_000} MB.")
                shutil.copyfileobj(body, file)
        yield path


@contextmanager
def published(place: Place) -> Iterator[Path]:
    """A path at which to make a file or a folder. It reaches `place` only if the block succeeds."""
    if is_s3(place):
        with _s3(place) as (bucket, key):
            bucket.meta.client.head_bucket(Bucket=bucket.name)  # before the work, not after it
        with TemporaryDirectory(prefix="uptier-") as scratch:
            yield (made := Path(scratch, "made"))
            with _s3(place) as (bucket, key):
                for file in _files(made):
                    bucket.upload_file(str(file), Path(key, file.relative_to(made)).as_posix())
        return
    target = Path(place).expanduser()
    beside = target if target.is_dir() else target.parent  # on the same disk, so that a move is a rename
    try:
        beside.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".uptier-", dir=beside) as scratch:
            yield (made := Path(scratch, "made"))
            if made.is_file() and target.is_dir():
                raise RefusedError(f"{place} is a folder. Name a file.")
            for file in _files(made):
                (moved := target / file.relative_to(made)).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(file, moved)
    except OSError as error:
        raise RefusedError(f"Cannot write {place}: {error.strerror}.") from None


def _files(made: Path) -> list[Path]:
    return [made] if made.is_file() else sorted(each for each in made.rglob("*") if each.is_file())


def _objects(bucket: Any, key: str) -> dict[str, str]:
    """The object at `key`, else those under it, each with its path from there."""
    names = [each.key for each in bucket.objects.filter(Prefix=key)]
    if key in names:
        return {key: "."}
    folder = f"{key}/" if key else ""
    within = {name: name.removeprefix(folder) for name in names if name.startswith(folder)}
    return {name: path for name, path in within.items() if not {"", ".", ".."} & set(path.split("/"))}


@contextmanager
def _s3(place: Place) -> Iterator[tuple[Any, str]]:
    import boto3
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = str(place)[len("s3://") :].partition("/")
    try:
        yield boto3.Session().resource("s3").Bucket(bucket), key.strip("/")
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise RefusedError(f"Cannot use {place}: {error}") from None
