import numpy as np
import pytest

import pumice
from pumice import Dim


def test_a_dim_is_a_value():
    dim = Dim("seq", max=np.int64(512))
    assert {dim} == {Dim("seq", min=1, max=512)}
    assert (repr(dim), str(dim)) == ("Dim(name='seq', min=1, max=512)", "seq=1..512")
    assert Dim("n", min=0, max=2**31 - 1).min == 0


@pytest.mark.parametrize(("low", "high"), [(-1, 4), (5, 4), (1, 2**31), (1, 4.0), (True, 4)])
def test_an_impossible_range_is_refused(low, high):
    with pytest.raises(pumice.BadInputError, match="Dim 'n' cannot have the range"):
        Dim("n", min=low, max=high)


@pytest.mark.parametrize("name", ["", None])
def test_a_dim_needs_a_name(name):
    with pytest.raises(pumice.BadInputError, match="name"):
        Dim(name, max=4)
