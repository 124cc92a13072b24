"""A loopback port that leads to a server's socket. While its process is stopped, the server seems frozen."""

import asyncio
import sys
from contextlib import suppress


async def copy(source, sink):
    with suppress(OSError):
        while data := await source.read(65_536):
            sink.write(data)
    sink.close()


async def relay(from_client, to_client):
    from_server, to_server = await asyncio.open_unix_connection(sys.argv[1])
    await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))


async def main():
    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
