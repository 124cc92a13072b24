"""Uploads."""

from functools import partial
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Form, UploadFile
from pydantic import Field

from uptier_schemas.api import MAX_PAGE, Body
from uptier_schemas.documents import Offer, Offered, Upload
from uptier_schemas.runs import Label
from uptier_workers.web.callers import Member

router = APIRouter(tags=["Files"])

# Those that wait for a reader must not hold the threads that serve every other request.
_UPLOADING = CapacityLimiter(16)


class Offers(Body):
    files: list[Offer] = Field(max_length=MAX_PAGE)
    user: Label | None = None


@router.post("/files", status_code=201)
async def upload_file(
    caller: Member,
    file: UploadFile,
    name: Annotated[str | None, Form(description="Only a label. By default, the file's own.")] = None,
    user: Annotated[Label | None, Form(description="Whose runs and reviews may use it.")] = None,
) -> Upload:
    """Read a file now, and keep its text. One that cannot be read is kept too, with its `problem`."""
    upload = partial(caller.client.upload, file.file, name=name or file.filename, user=caller.user(user))
    return await to_thread.run_sync(upload, limiter=_UPLOADING)


@router.post("/files/offers")
def offer_files(caller: Member, asked: Offers) -> Offered:
    """For the Python client: make uploads of the files whose bytes need not be sent."""
    return Offered(uploads=caller.client.uploads.offer(asked.files, user=caller.user(asked.user)))
