import json

from tests.servers.web import WebServer

SPEC = """
openapi: 3.1.0
info: {title: Pet Shop API}
servers: [{url: "https://pets.example/{v}", variables: {v: {default: v1}}}]
security: [{key: []}]
components: {securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}}
paths:
  /pets:
    get: {operationId: listPets, tags: [pets]}
    post: {operationId: addPet, tags: [pets], requestBody: {$ref: "bodies.yaml#/Pet"}}
  /orders:
    get: {operationId: listOrders}
"""


def test_a_document_becomes_an_entry_that_works_once_its_variable_is_set(site):
    (site.folder / "openapi.yaml").write_text(SPEC)
    with WebServer() as web:
        web.on("/pets", ["Rex"])
        done = site.cli("import", "openapi", "openapi.yaml", "--tag", "Pets", "--base-url", web.url)
        assert "pet_shop.listPets." in done.stdout and "Set in .env or the environment: PET_SHOP_API_KEY" in done.stdout
        assert "Not supported: addPet (POST /pets)" in done.stdout and "never fetched" in done.stdout
        (site.folder / ".env").write_text("PET_SHOP_API_KEY=private-value")
        assert json.loads(site.cli("call", "pet_shop", "--json").stdout)["data"] == ["Rex"]
        assert web.requests[0].headers["X-Key"] == "private-value"

    again = json.loads(site.cli("import", "openapi", "openapi.yaml", "--operation", "list*", "--json").stdout)
    assert again["tools"] == ["pet_shop_2.listPets", "pet_shop_2.listOrders"]
    assert "PET_SHOP_API_KEY}" not in str(again["entry"]) and again["entry"]["base_url"] == "https://pets.example/v1"


def test_a_pasted_command_becomes_a_tool_and_its_secret_is_never_printed(site):
    site.write("# Ours\n")
    command = "curl https://api.shop.example/orders/{{ id }} -H 'Authorization: Bearer private-value'"
    first = site.cli("import", "curl", "-", input=command)
    assert "SHOP_TOKEN" in first.stdout and "{{ name }}" in first.stdout
    assert """toolcrib call shop --args '{"id":"..."}' --dry-run""" in first.stdout
    second = site.cli("import", "curl", command.replace("private", "other-private"), "--json")
    assert json.loads(second.stdout)["saved_variables"] == ["SHOP_TOKEN_2"]
    taken = site.cli("import", "curl", command, "--name", "shop")
    assert taken.returncode == 2 and "Choose another name" in taken.stderr
    assert "private-value" not in f"{first}{second.stdout}{second.stderr}{taken.stderr}{site.manifest.read_text()}"
    unquoted = site.cli("import", "curl", "curl", "https://shop.example", "-u", "ann:private-value")
    assert "in quotes" in unquoted.stderr and "private-value" not in unquoted.stderr
    assert site.manifest.read_text().startswith("# Ours\ntools:\n")
    assert (site.folder / ".env").read_text() == "SHOP_TOKEN=private-value\nSHOP_TOKEN_2=other-private-value\n"
