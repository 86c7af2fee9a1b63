from seatrial.providers.lean_http import LeanPool


def use_aiohttp(monkeypatch):
    """Model calls go as they do where there is no lean pool."""
    monkeypatch.setattr(LeanPool, "__bool__", lambda pool: False, raising=False)
