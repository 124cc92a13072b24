"""Reviews, their cells and their exports."""

from fastapi import APIRouter

router = APIRouter(tags=["Reviews"])
