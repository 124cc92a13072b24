"""What forms and filters send. A field that is left blank counts as not given."""

from decimal import Decimal
from typing import Annotated

from fastapi import Form, Query
from pydantic import BeforeValidator

from uptier_schemas.runs import Label

Blank = BeforeValidator(lambda given: given.strip() or None if isinstance(given, str) else given)

Filter = Annotated[Label | None, Blank, Query()]
PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]
Name = Annotated[Label | None, Blank, Form()]
Text = Annotated[str, Form()]
Flag = Annotated[bool, Form()]
Budget = Annotated[Decimal | None, Form(ge=0, le=10**9)]
