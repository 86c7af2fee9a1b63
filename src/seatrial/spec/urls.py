"""Addresses in what users write."""

import re
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator

CREDENTIAL_NAME = re.compile(r"(^|[_-]|api|access|auth)(key|token|secret|password|sig|signature|auth)$", re.I)


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http:// or https:// address")
    return url


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc or any(CREDENTIAL_NAME.search(name) for name, _ in parse_qsl(parts.query)):
        raise ValueError(
            "holds a credential, which would be stored with the version. "
            "Take it from the environment, with headers_env or query_env"
        )
    return url


HttpUrl = Annotated[str, AfterValidator(_http_url)]
StoredUrl = Annotated[HttpUrl, AfterValidator(_without_credentials)]
