import pytest


@pytest.fixture
def site(site):
    """With the filter shorted out, for the tests that need none."""
    site.network.bypass_filter()
    return site
