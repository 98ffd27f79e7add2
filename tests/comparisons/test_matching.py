"""The matcher on made-up sequences, where the right answer is known by construction."""

from hypothesis import given
from hypothesis import strategies as st

from iree_insight.comparisons.matching import pair
from iree_insight.comparisons.side import Item, Place


class Counted(int):
    """A key that counts how often the matcher looks at it."""

    looks = 0

    def __hash__(self):
        Counted.looks += 1
        return int(self)

    def __eq__(self, other):
        Counted.looks += 1
        return int(self) == int(other)


def item(form, name=None, stem=None):
    place = Place(exact=name, stem=stem or name)
    return Item("dispatch", "", "", {}, place=place, form=form)


FORMS = st.lists(st.integers(0, 4), max_size=30)


@given(FORMS, FORMS)
def test_no_item_has_two_partners(a, b):
    pairs = pair([item(form) for form in a], [item(form) for form in b])
    assert len(set(pairs.values())) == len(pairs)
    assert set(pairs) <= set(range(len(a)))


@given(FORMS, st.integers(0, 30), st.integers(0, 5), st.sampled_from(["stable", "counted", None]))
def test_an_insertion_leaves_every_other_item_with_its_equal(forms, at, form, naming):
    def items(named):
        if naming == "counted":
            return [item(one, f"op{one}_{i}", f"op{one}") for i, (_, one) in enumerate(named)]
        return [item(one, naming and f"node {name}") for name, one in named]

    old = list(enumerate(forms))
    new = [*old[:at], ("new", form), *old[at:]]
    pairs = pair(items(old), items(new))
    assert [new[pairs[index]][1] for index in range(len(old))] == forms
    if naming == "stable":
        assert [new[pairs[index]] for index in range(len(old))] == old


def test_what_was_rescheduled_is_found_by_its_name():
    names = ["a", "b", "c", "d"]
    old = [item(0, name) for name in names]
    assert pair(old, old[::-1]) == {0: 3, 1: 2, 2: 1, 3: 0}


def test_the_work_grows_with_the_length_and_not_with_its_square():
    def looks(length):
        old = [item(Counted(index % 7)) for index in range(length)]
        new = [item(Counted(index % 11 + 4)) for index in range(length)]
        Counted.looks = 0
        assert len(pair(old, new)) > length / 3
        return Counted.looks

    assert looks(10_000) <= 12 * looks(1_000)
