import importlib
import inspect
import pkgutil

import ynncore.ops
from tests.operator_examples import FAMILIES
from tests.operator_reference import PAGE, reference
from ynncore.graph.operator import Operator


def test_every_built_in_operator_has_an_entry():
    modules = pkgutil.walk_packages(ynncore.ops.__path__, "ynncore.ops.")
    modules = [module for module in modules if not module.name.startswith("ynncore.ops.user")]
    defined = {
        kind
        for module in modules
        for _, kind in inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
        if issubclass(kind, Operator) and kind.__module__ == module.name and not inspect.isabstract(kind)
    }
    listed = {type(operator) for examples in FAMILIES.values() for operator, _ in examples}
    assert not defined - listed, "add these to tests/operator_examples.py"


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run `python -m tests.operator_reference`"
