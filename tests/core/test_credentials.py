"""Credentials that no variable holds are hidden by their form, and nothing that a model has to pass on is."""

import base64
import json
import random

import pytest

from toolcrib.core.secrets import Secrets
from toolcrib.core.values import dump

RANDOM = "Xk9mP2vLq8Rt5Wn3Yb7Zc4Hd6Jf1Gs0AeUo2Ti5N"


def jwt(**claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "HS256", "typ": "JWT"}, claims))
    return ".".join([*(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts), RANDOM])


def pem(kind, end=True):
    return f"-----BEGIN {kind}-----\n{RANDOM}\n{RANDOM[::-1]}+/==" + (f"\n-----END {kind}-----" if end else "")


PREFIXES = "sk-proj- sk-ant-api03- sk- sk_live_ rk_test_ ghp_ github_pat_ glpat- xoxb-1234- AIza hf_ npm_ shpat_ SG.%s."
# What comes before the credential, the credential, and what comes after it.
CREDENTIALS = [
    *(("", prefix.replace("%s", RANDOM[:22]) + RANDOM, "") for prefix in PREFIXES.split()),
    ("", f"tck_{'0a' * 6}_{'9f' * 32}", ""),
    ("", "AKIA" + RANDOM[:16].upper(), ""),
    ("", jwt(sub="ana", exp=1), ""),
    ("", jwt(role="service"), ""),
    ("", pem("RSA PRIVATE KEY"), ""),
    ("", pem("OPENSSH PRIVATE KEY", end=False), ""),
    ("postgresql://app:", "p@ss/word", "@db:5432/shop"),
    ("redis://:", "cat", "@cache"),
    ("https://ana:", "sesame", "@git.example.com/@team/x"),
    ("Authorization: Bearer ", RANDOM, ""),
    ("Authorization: Basic ", "YW5hOnNlc2FtZQ==", ""),
    ("aws_secret_access_key = ", RANDOM, ""),
    ("https://hooks.slack.com/services/T01/B02/", RANDOM[:24], ""),
    ("https://api.telegram.org/bot123456789:", "AA" + RANDOM[:33], "/getMe"),
]
ORDINARY = [
    "ORD-2027-000123 SK-2027-00000000000123 sk-hynix-announces-its-new-memory-2027",
    "3f2504e0-4f89-41d3-9a0c-0305e82c3301 fc55070a1b2c3d4e5f60718293a4b5c6d7e8f901",
    f"cus_{RANDOM} pi_{RANDOM} pk_live_{RANDOM} task-{RANDOM} risk_live_{RANDOM}",
    "eyJpZCI6MTIzNDU2Nzg5MCwib2Zmc2V0Ijo1MH0= Y3Vyc29yOnYyOpK5MjAyNi0wMS0wMVQwMA==",
    f"eyJpZCI6MTIzNDU2Nzg5MH0.{RANDOM[:6]}.{RANDOM} {jwt(offset=50, exp=1)}",
    f"https://files.example.com/a.pdf?X-Amz-Credential=AKIA{RANDOM[:16].upper()}%2F2027",
    "http://localhost:8080/users/ana@example.com https://example.com:8443,ana@example.com ssh://git@host:22/x",
    "postgresql://app:${PASSWORD}@db postgresql://app:***@db https://[::1]:80/@a",
    pem("PUBLIC KEY") + " A key starts with -----BEGIN PRIVATE KEY----- and the bearer of-the-good-news-today came",
]


@pytest.mark.parametrize(("before", "credential", "after"), CREDENTIALS)
@pytest.mark.parametrize("around", ["{}", "Use {}, please.", "密钥是{}。", 'a\n{}\n"b"', "KEY={}", "_{}"])
def test_a_credential_is_hidden_and_nothing_around_it(before, credential, after, around):
    secrets, text = Secrets(), around.format(before + credential + after)
    shown = secrets.redact(text)
    label = shown[shown.index("[secret:") : shown.index("]") + 1]
    assert shown == text.replace(credential, label) == secrets.redact(shown)
    assert secrets.has_label(shown)
    assert secrets.redact_data({"rows": [text]}) == ({"rows": [shown]}, dump({"rows": [shown]}))
    assert credential[-12:] + after not in secrets.redact(dump(text))


@pytest.mark.parametrize("text", ORDINARY)
def test_what_a_model_has_to_pass_on_is_left(text):
    assert Secrets().redact(text) == text


def test_a_stream_shows_what_the_whole_text_would_wherever_it_is_cut():
    draw, secrets = random.Random(1), Secrets()
    secrets.add("open sesame", "DOOR")
    samples = [*map("".join, CREDENTIALS), *ORDINARY[3:], "open sesame", "Bearer open sesame", "Olá, 世界"]
    for _ in range(600):
        rest = text = ", ".join(draw.sample(samples, 3))
        shown = held = ""
        while rest:
            size = draw.choice([1, 1, 2, 5, 12])
            ready, held = secrets.split_stream(held + rest[:size])
            shown, rest = shown + ready, rest[size:]
        assert shown + secrets.redact(held) == secrets.redact(text)


def test_what_a_program_hands_to_its_tools_can_keep_a_token_that_is_not_the_workspaces():
    secrets, client = Secrets(), {"token": jwt(sub="ana"), "note": "sesame"}
    secrets.add("sesame", "DOOR")
    assert secrets.redact_added(client) == client | {"note": "[secret:DOOR]"}


def test_a_known_secret_keeps_its_name_and_does_not_uncover_a_credential_that_it_is_part_of():
    secrets = Secrets()
    secrets.add(f"ghp_{RANDOM}", "GITHUB")
    secrets.add("proj", "WORD")
    assert secrets.redact(f"ghp_{RANDOM} sk-proj-{RANDOM}") == "[secret:GITHUB] [secret:api_key]"
