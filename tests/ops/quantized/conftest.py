from tests.conftest import (
    run as run,
)  # these tests run whole graphs, where those of tests/ops run one operator
