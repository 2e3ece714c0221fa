import pytest

import ynnviz as yv
from tests.decoding.models import tiny_llama


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tiny_llama(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def graph(folder):
    return yv.zoo.llama(folder)


@pytest.fixture(scope="session")
def decoder(folder, graph):
    return yv.Decoder(graph, threads=1, tokenizer=yv.zoo.tokenizer(folder))
