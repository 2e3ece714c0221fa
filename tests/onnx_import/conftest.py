import pytest

from tests.onnx_import.models import compiled, evaluated


@pytest.fixture(params=[evaluated, compiled])
def engine(request):
    """Turns a graph into a function from feeds to outputs."""
    return request.param
