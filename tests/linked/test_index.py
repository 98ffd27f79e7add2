"""The simplifications of index arithmetic, against Python's own integers."""

import itertools
import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from iree_insight.linked.expression import Buffer, load
from iree_insight.linked.index import Index, Loop, Size, digits, linear

SIZE = Size("n")
LOOPS = [Loop("a", Index.of(3)), Loop("b", Index.of(8)), Loop("c", Index.of(SIZE))]
POINTS = [
    dict(zip([*LOOPS, SIZE], (*point, size), strict=True))
    for size in (1, 2, 5)
    for point in itertools.product(range(3), range(8), range(size))
]


def evaluated(tree, leaf):
    if not isinstance(tree, tuple):
        return leaf(tree)
    return tree[0](evaluated(tree[1], leaf), evaluated(tree[2], leaf))


FACTORS = st.sampled_from([2, 3, 4, 8, 24, SIZE])
TREES = st.recursive(
    st.sampled_from(LOOPS) | st.integers(-9, 9),
    lambda inner: (
        st.tuples(st.sampled_from([operator.add, operator.sub]), inner, inner)
        | st.tuples(
            st.sampled_from([operator.mul, operator.floordiv, operator.mod]), inner, FACTORS
        )
    ),
    max_leaves=8,
)


@given(TREES)
@settings(max_examples=300)
def test_a_simplified_index_has_the_same_values(tree):
    index = evaluated(tree, Index.of)
    expected = [evaluated(tree, lambda one, at=at: at.get(one, one)) for at in POINTS]
    assert [index.value(at.__getitem__) for at in POINTS] == expected
    assert not index.is_not_negative or min(expected) >= 0


def test_a_reshape_and_its_inverse_leave_no_division():
    point, sizes = [loop.index for loop in LOOPS], [loop.extent for loop in LOOPS]
    assert digits(linear(point, sizes), sizes) == point
    flat = Loop("flat", Index.of(SIZE) * 24).index
    assert linear(digits(flat, sizes), sizes) == flat


def test_padding_stays_zero_where_its_offset_lies_inside_the_buffer():
    """As in a slice of an image one pixel wide, once the taps of a window are unrolled."""
    tap, row = LOOPS[:2]
    image = Buffer("image", "f32", Index.of(99))
    padded = load(image, row.index + tap.index + 9, (tap.index - 1,))
    assert padded.substituted({tap: Index.of(0)}).is_number(0)
    assert padded.substituted({tap: Index.of(1)}) == load(image, row.index + 10)
