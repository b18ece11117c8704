import numpy as np
from flwr.app import Array
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from fedfire.flower.ndarrays import to_array, to_numpy


@given(arrays(st.sampled_from(["f2", "f4", "f8", "i8"]), array_shapes(min_dims=0)), st.booleans())
def test_flower_and_we_read_each_others_arrays(values, is_transposed):
    values = values.T if is_transposed else values
    np.testing.assert_array_equal(to_array(values).numpy(), values, strict=True)
    np.testing.assert_array_equal(to_numpy(Array(values)), values, strict=True)
