"""A server as people write them: on HTTP if given the number of a listening socket, or else on stdio."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from pydantic import BaseModel

server = MCPServer("library", log_level="CRITICAL")


class Book(BaseModel):
    title: str
    year: int


@server.tool()
def shelve(book: Book) -> Book:
    """Put a book on its shelf."""
    return book


@server.tool()
def cover() -> list:
    """Show the cover."""
    return ["The cover:", Image(data=bytes(1000), format="png")]


if __name__ == "__main__":
    if sys.argv[1:]:
        settings = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(settings).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
