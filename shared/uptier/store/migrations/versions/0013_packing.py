"""Messages are bytes, so that long ones can be compressed. Those that are there stay as they are."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.execute("ALTER TABLE messages ALTER COLUMN body TYPE bytea USING convert_to(body, 'UTF8')")
    op.execute("ALTER TABLE messages ALTER COLUMN body SET STORAGE EXTERNAL")  # not compressed a second time
