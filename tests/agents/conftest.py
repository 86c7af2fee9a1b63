import os

import pytest
from support.vendor_server import VendorServer


@pytest.fixture
def vendor(monkeypatch):
    """The scripted vendor, which every SDK now reaches. None of them traces or downloads anything."""
    for name in [each for each in os.environ if each.startswith(("LANGSMITH_", "LANGCHAIN_", "GOOGLE_", "OTEL_"))]:
        monkeypatch.delenv(name)
    with VendorServer() as server:
        variables = {
            "VENDOR": server.address,
            "OPENAI_BASE_URL": f"{server.address}/v1",
            "ANTHROPIC_BASE_URL": server.address,
            "GOOGLE_GEMINI_BASE_URL": server.address,
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        }
        keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "sk-scripted-0123456789")
        for name, value in (variables | keys).items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()
