"""The quick check of a small array's bounds says what NumPy says."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st
from support.needs import examples

from cosimbridge.wire.codec import SpaceMismatch, make_codec, refuse

pytestmark = pytest.mark.long

EDGES = [-np.inf, -5, -1, -0.0, 0, 0.5, 1, 5, np.inf]


@settings(max_examples=examples(600), deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([np.float16, np.float32, np.float64]),
    st.lists(
        st.tuples(
            st.sampled_from([-np.inf, -5, -1, -0.0, 0, 0, 0, 0.5]),
            st.sampled_from([0.5, 1, 5, np.inf]),
            st.sampled_from([*EDGES, 0.25, 0.25, 0.25, np.nan, -np.nan]),
            st.sampled_from([None, None, -np.inf, np.inf]),
        ),
        min_size=1,
        max_size=3,
    ),
    st.booleans(),
)
def test_fuzz_a_value_is_refused_exactly_if_it_is_out_of_bounds(dtype, elements, scalar):
    low, high, values, nudges = zip(*elements, strict=True)
    values = [
        v if to is None else np.nextafter(dtype(v), dtype(to)) if np.isfinite(v) else v
        for v, to in zip(values, nudges, strict=True)
    ]
    low, high, value = (np.array(x[0] if scalar else x, dtype) for x in (low, high, values))
    codec = make_codec(Box(low, high, dtype=dtype))
    try:
        assert codec.decode(b"ab" + value.tobytes(), 2, refuse).tobytes() == value.tobytes()
        taken = True
    except SpaceMismatch:
        taken = False
    assert taken == ((low <= value) & (value <= high)).all()
