import pytest


@pytest.fixture(params=["asyncio", pytest.param("trio", marks=pytest.mark.slow)])
def anyio_backend(request):
    """The default suite has trio only where the order of tasks matters: crash points, pauses and kills."""
    return request.param
