import subprocess
import sys

import pytest

from tests.models.exchanges import ask
from tests.models.hosted import answer
from tests.servers.web import WebServer
from toolcrib.core.errors import SettingError, Unavailable
from toolcrib.core.model_settings import ModelConfig
from toolcrib.core.secrets import Secrets
from toolcrib.models import check_model
from toolcrib.testing import ScriptedServer


@pytest.mark.parametrize(
    ("settings", "key", "message"),
    [
        ({"provider": "olama"}, "provider", 'did you mean "ollama"'),
        ({"provider": "openai-compatible"}, "base_url", "needs a base_url"),
        ({"base_url": "localhost:8080"}, "base_url", "http or https"),
        ({"base_url": "http://host:port/v1"}, "base_url", "http or https"),
        ({"base_url": "http://me:pw@host/v1"}, "base_url", "password"),
        ({"options": {"stream": True}}, "options", "set by Toolcrib"),
        ({"provider": "openai", "options": {"previous_response_id": "r"}}, "options", "set by Toolcrib"),
        ({"provider": "openai", "options": {"text": "low"}}, "options", "mapping"),
        ({"provider": "anthropic", "options": {"system": "Hi"}}, "options", "set by Toolcrib"),
        ({"headers": {"X-A": "a\nb"}}, "headers", "one line"),
        ({"context": 1000, "max_tokens": 1000}, "max_tokens", "less than context"),
        ({"provider": "deepseek", "calling": "constrained"}, "calling", "native or tagged"),
        ({"provider": "local", "base_url": "http://host"}, "base_url", "openai-compatible"),
    ],
)
def test_a_wrong_setting_is_named(settings, key, message):
    with pytest.raises(SettingError, match=message) as caught:
        check_model(ModelConfig(**{"provider": "ollama", "model": "m", **settings}))
    assert caught.value.path[0] == key


@pytest.mark.parametrize("spelling", ["llama.cpp", "LlamaCpp", "llama-cpp"])
def test_llama_cpp_has_several_spellings(make, spelling):
    model = make(provider=spelling)
    assert (model.name, model.trusted) == ("llama.cpp:m", False)


def test_a_missing_key_names_its_variable(make):
    with pytest.raises(Unavailable, match="set GROQ_API_KEY"):
        make(provider="groq")


async def test_the_usual_key_is_sent_to_its_provider_only_and_becomes_a_secret(serve):
    secrets, variables = Secrets(), {"GROQ_API_KEY": "sk-12345678\n", "OPENAI_API_KEY": "sk-87654321"}
    for provider, header in [("groq", "Bearer sk-12345678"), ("openai-compatible", None)]:
        model, server = serve("ok", provider=provider, variables=variables, secrets=secrets)
        await ask(model)
        assert server.headers[0].get("Authorization") == header
    assert secrets.redact("sk-12345678") == "[secret:GROQ_API_KEY]"


@pytest.mark.parametrize("path", ["", "/", "/v1/", "/v1/chat/completions", "/v1?api-version=1"])
async def test_an_address_works_as_people_paste_it(make, path):
    with ScriptedServer("ok") as server:
        assert (await ask(make(base_url=server.url.removesuffix("/v1") + path))).text == "ok"


@pytest.mark.parametrize("path", ["/gateway", "/gateway/v1/", "/gateway/v1/messages"])
async def test_an_anthropic_address_works_with_or_without_its_version(make, path):
    with WebServer() as server:
        server.on("POST /gateway/v1/messages", answer("anthropic", "ok"))
        assert (await ask(make(provider="anthropic", base_url=server.url + path))).text == "ok"


async def test_headers_and_options_are_sent(serve):
    model, server = serve("ok", headers={"x-team": "shop"}, options={"reasoning_effort": "none"})
    await ask(model)
    assert (server.headers[0]["X-Team"], server.requests[0]["reasoning_effort"]) == ("shop", "none")


def test_importing_models_loads_no_heavy_library():
    code = "import sys, toolcrib.models; print({'aiohttp', 'mistralrs', 'huggingface_hub'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
