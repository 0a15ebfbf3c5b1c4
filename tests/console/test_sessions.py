"""Sign-ins are in the journal, so a restart keeps them."""

from tests.console.office import Visitor
from tests.server.shop import SHOP
from tests.servers.toolcrib import serving
from toolcrib.server.access import Caller

GUEST = Caller("demo", "admin")


def tools_page(server, cookies):
    (client := server.client()).cookies.update(cookies)
    return client.get("/console/tools").status_code


def test_a_sign_in_outlives_a_restart_and_is_stored_only_as_a_digest(site):
    with serving(site.write(SHOP).manifest) as server:
        Visitor(client := server.client()).post("/sign-in", key=server.key("ann", "admin"))
    cookies = dict(client.cookies)
    with serving(site.manifest) as server:
        assert tools_page(server, cookies) == 200
        server.wait(server.service.keys.ring.revoke("ann"))
        assert tools_page(server, cookies) == 303
    stored = b"".join(path.read_bytes() for path in (site.folder / ".toolcrib").glob("journal.db*"))
    assert not any(value.encode() in stored for value in cookies.values())


def test_a_guest_stays_signed_in_only_on_a_server_that_invites_them(site):
    with serving(site.write(SHOP).manifest) as server:
        (client := server.client()).get(server.app.state.console.invite(GUEST))
        assert tools_page(server, cookies := dict(client.cookies)) == 200
    with serving(site.manifest) as server:
        assert tools_page(server, cookies) == 303
        server.app.state.console.invite(GUEST)
        assert tools_page(server, cookies) == 200
