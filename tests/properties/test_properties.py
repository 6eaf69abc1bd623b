"""The first seeds of each property. `python -m tests.properties` goes on from there."""

import pytest

from tests.properties.properties import PROPERTIES, holds


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("prop", PROPERTIES, ids=lambda prop: prop.__name__)
def test_the_first_seeds(prop, tmp_path):
    accepted = [holds(prop, seed, tmp_path) for seed in range(PROPERTIES[prop])]
    # Inputs that were all refused at the door would show nothing of the code behind it.
    assert any(accepted) != (prop.__name__ == "a_pickle_cut_short_is_refused")
