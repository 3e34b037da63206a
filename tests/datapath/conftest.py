import pytest


@pytest.fixture
def running(site):
    """The whole site, with the client attested."""
    site.edit_policy("tcp = 80, 443", "tcp = 80, 443, 9000-9001")
    for name in ("filter", "ca", "verifier"):
        site.start(name)
    site.strip("install")
    site.start("agent")
    site.wait_for_token()
    site.wait_for_filter()
    return site
