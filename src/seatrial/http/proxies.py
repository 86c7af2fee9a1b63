"""Reaching a server through the user's proxy, and the credentials that an address may hold."""

import base64
import ipaddress
from contextlib import suppress

from yarl import URL

from seatrial.core.errors import SetupError
from seatrial.core.redaction import Redactor


def proxy_for(url: URL, redactor: Redactor) -> URL | None:
    """What HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY say. It is slow: ask once for each server."""
    host = url.host or ""
    if _is_loopback(host):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or proxy_bypass(f"{host}:{url.port}"):
        return None
    with suppress(ValueError):
        proxy = URL(address if "://" in address else f"http://{address}")
        if proxy.scheme in ("http", "https") and proxy.host:
            basic_credentials(proxy, redactor)
            return proxy
    raise SetupError(f"The proxy set for {host} is not an http:// or https:// address.")


def basic_authorization(url: URL) -> str | None:
    """The Authorization header for an address's user and password, if it has any."""
    if url.user is None and url.password is None:
        return None
    return "Basic " + base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()


def basic_credentials(url: URL, redactor: Redactor) -> str | None:
    """Like `basic_authorization`, and the credentials are redacted from now on."""
    if authorization := basic_authorization(url):
        for secret in (url.password or url.user, url.raw_password, authorization.removeprefix("Basic ")):
            if secret:
                redactor.add(secret)
    return authorization


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
