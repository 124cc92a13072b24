"""Uploads."""

from functools import partial
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Form, Request, UploadFile
from pydantic import Field

from uptier.errors import RefusedError
from uptier_schemas.api import MAX_PAGE, Body
from uptier_schemas.documents import Offer, Offered, Upload
from uptier_schemas.runs import Label
from uptier_workers.web.api.turns import UPLOADING
from uptier_workers.web.callers import Member

router = APIRouter(tags=["Files"])

# Those that wait for a reader must not hold the threads that serve every other request.
_UPLOADING = CapacityLimiter(16)


class NewFile(Body):
    file: UploadFile
    name: str | None = Field(None, description="Only a label. By default, the file's own.")
    user: Label | None = Field(None, description="Whose runs and reviews may use it.")


class Offers(Body):
    files: list[Offer] = Field(max_length=MAX_PAGE)
    user: Label | None = None


@router.post("/files", status_code=201, dependencies=UPLOADING)
async def upload_file(
    caller: Member, asked: Annotated[NewFile, Form(media_type="multipart/form-data")], request: Request
) -> Upload:
    """Read a file now, and keep its text. One that cannot be read is kept too, with its `problem`."""
    if len((await request.form()).getlist("file")) > 1:
        raise RefusedError("Send one file in each request.")
    name, user = asked.name or asked.file.filename, caller.user(asked.user)
    upload = partial(caller.client.upload, asked.file.file, name=name, user=user)
    return await to_thread.run_sync(upload, limiter=_UPLOADING)


@router.post("/files/offers", dependencies=UPLOADING)
async def offer_files(caller: Member, asked: Offers) -> Offered:
    """For the Python client: make uploads of many files that are small, or known already."""
    offer = partial(caller.client.uploads.offer, asked.files, user=caller.user(asked.user))
    return Offered(uploads=await to_thread.run_sync(offer, limiter=_UPLOADING))
