"""Import this fixture into a test file to run its trio variants among the slow tests."""

import pytest


@pytest.fixture(params=["asyncio", pytest.param("trio", marks=pytest.mark.slow)])
def anyio_backend(request):
    return request.param
