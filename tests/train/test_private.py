"""cqgen overrides private methods of TRL. If a test here fails, adapt train/trl/private.py."""

import inspect
import re

import pytest
from trl import GRPOTrainer, SFTTrainer

from cqgen.train.trl.private import HookedGrpoTrainer, Quiet

pytestmark = pytest.mark.model

OVERRIDDEN = [
    (upstream, ours, name)
    for upstream, ours in ((GRPOTrainer, HookedGrpoTrainer), (GRPOTrainer, Quiet), (SFTTrainer, Quiet))
    for name, method in vars(ours).items()
    if re.match("_[a-z]", name) and inspect.isfunction(method)
]


@pytest.mark.parametrize(("upstream", "ours", "name"), OVERRIDDEN)
def test_trl_still_calls_the_method_with_the_same_arguments(upstream, ours, name):
    source = "".join(inspect.getsource(base) for base in upstream.__mro__[:-1])
    assert f"self.{name}(" in source, f"{upstream.__name__} no longer calls {name}"
    own = inspect.signature(getattr(ours, name)).parameters.values()
    named = [one.name for one in own if one.kind == one.POSITIONAL_OR_KEYWORD]
    theirs = list(inspect.signature(getattr(upstream, name)).parameters)
    assert theirs[: len(named)] == named, f"{upstream.__name__}.{name} now takes {theirs}"
