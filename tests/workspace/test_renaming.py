import pytest

from tests.server.shop import ask
from tests.servers.toolcrib import serving
from toolcrib.core.errors import NotFound, UsageError
from toolcrib.testing import ScriptedModel, call

MANIFEST = """
tools:
  - {name: send, function: sample.send}
  - {name: send.later, function: sample.send}
  - {name: mail, kind: email, sender: shop@example.com, outbox: outbox}
agents:
  - {name: clerk, tools: [send, mail]}
  - {name: boss, tools: [clerk]}
"""


async def test_a_waiting_team_goes_on_under_its_new_names_without_asking_again(site):
    letter = call("mail_send", to="ann@example.com", subject="Hi", body="Hello")
    model = ScriptedModel(call("clerk", request="Go."), letter, "Sent.", "Done.", trusted=True)
    async with site.write(MANIFEST).open(model) as crib:
        run = await crib.run("boss", "Go.")
    text = MANIFEST.replace("name: mail", "name: post").replace("mail]", "post]")
    async with site.write(text.replace("clerk", "aide").replace("boss", "chief")).open(model) as crib:
        for old, new in (("mail", "post"), ("clerk", "aide"), ("boss", "chief")):
            await crib.rename(old, new)
    async with site.write(text.replace("clerk", "helper").replace("boss", "chief")).open(model) as crib:
        await crib.rename("aide", "helper")
        (item,) = await crib.pending()
        assert (item.agent, item.tool) == ("helper", "post.send")
        assert (await crib.decide(item.id, "approve")).text == "Done."
        assert [one.id for one in await crib.runs(agent="chief")] == [run.id]
        assert [(entry.tool, entry.status) for entry in await crib.audit()] == [("post.send", "ok")]
    assert len(list((site.folder / "outbox").iterdir())) == 1


def test_keys_keep_their_grants_after_a_rename_in_the_file(site):
    with serving(site.write(MANIFEST).manifest, ScriptedModel("Hello.")) as server:
        user = server.client(server.key("ann", agents=["clerk"], tools=["send", "send.later", "mail.send"]))
        site.write(MANIFEST.replace("clerk", "aide").replace("send,", "post,").replace("sample.post", "sample.send"))
        server.wait(server.service.reload())
        assert ask(user, "aide").status_code == 403
        assert [site.cli("rename", *names).returncode for names in (("clerk", "aide"), ("send", "post"))] == [0, 0]
        assert ask(user, "aide").json()["text"] == "Hello."
        assert {tool["name"] for tool in user.get("/v1/tools").json()} == {"post", "send.later", "mail.send"}


async def test_a_rename_follows_the_manifest(site):
    async with site.write(MANIFEST).open() as crib:
        with pytest.raises(NotFound, match="in the manifest first"):
            await crib.rename("clerk", "aide")
        with pytest.raises(UsageError, match='still has "clerk"'):
            await crib.rename("clerk", "boss")


async def test_a_slip_in_a_rename_changes_nothing(site):
    async with site.write(MANIFEST).open() as crib:
        item = (await crib.call("mail", {"to": "a@example.com", "subject": "Hi", "body": "Hi"})).pending
    async with site.write(MANIFEST.replace("name: mail", "name: post").replace("mail]", "post]")).open() as crib:
        with pytest.raises(NotFound, match="toolcrib rename"):
            await crib.decide(item.id, "approve")
        with pytest.raises(UsageError, match="one is an agent"):
            await crib.rename("mail", "clerk")
        assert (await crib.rename("mial", "post"), await crib.rename("mail", "post")) == (False, True)
        with pytest.raises(UsageError, match='already been renamed to "post"'):
            await crib.rename("mail", "send")
        assert (await crib.decide(item.id, "approve")).status == "completed"
