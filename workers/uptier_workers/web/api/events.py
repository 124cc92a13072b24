"""A run's events."""

from fastapi import APIRouter

router = APIRouter(tags=["Events"])
