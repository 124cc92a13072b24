"""One POST, within a time that no receiver can stretch by answering slowly."""

import asyncio

import httpx2

from uptier.providers.wire import tls

TIMEOUT_SECONDS = 10.0


def post(url: str, headers: dict[str, str], body: bytes) -> str | None:
    """Returns what went wrong, in words that repeat nothing of the reply but its status."""
    try:
        status = asyncio.run(_status(url, headers, body))
    except TimeoutError:
        return f"The receiver did not answer within {TIMEOUT_SECONDS:g} s."
    except httpx2.ConnectError:
        return "Could not connect. Check the receiver's name, port and certificate."
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError):
        return "The receiver hung up, or did not answer in HTTP."
    if 200 <= status < 300:
        return None
    return f"The receiver answered {status}." + (" Redirects are not followed." if status // 100 == 3 else "")


async def _status(url: str, headers: dict[str, str], body: bytes) -> int:
    # A bare transport knows no redirect, proxy or cookie, and does not log the URL, which may hold a token.
    request = httpx2.Request("POST", url, headers=headers, content=body)
    async with asyncio.timeout(TIMEOUT_SECONDS), httpx2.AsyncHTTPTransport(verify=tls()) as transport:
        response = await transport.handle_async_request(request)
        await response.aclose()  # its body is never read
        return response.status_code
