"""An op that does other than it declares, or a tensor that is not what it seems, is noticed."""

import re
import warnings

import pytest
import torch


@pytest.fixture
def suspect(ops):
    return ops.suspect


def test_an_undeclared_write_is_refused_if_a_compiler_would_lose_it(suspect):
    with pytest.raises(RuntimeError, match=r"suspect::clear: .*cache"):
        suspect.clear(torch.ones(2))


def test_an_undeclared_write_that_arrives_warns_once_and_one_to_a_copy_is_refused(suspect):
    x = torch.ones(4)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for _ in range(2):
            suspect.clear_eagerly(x)
    assert ["suspect::clear_eagerly" in str(each.message) for each in said] == [True]
    assert x.tolist() == [0] * 4
    with pytest.raises(RuntimeError, match=r"suspect::clear_eagerly: .*cache"):
        suspect.clear_eagerly(x[::2])


@pytest.mark.parametrize("name", ["head", "widen"])
def test_a_wrong_fake_cannot_mislead_a_compiler(suspect, name):
    function = torch.compile(lambda x: getattr(suspect, name)(x) + 1, backend="aot_eager")
    with pytest.raises(RuntimeError, match=f"suspect::{name}: .*fake"):
        function(torch.ones(5))


def test_a_fake_that_pins_a_size_is_named(suspect):
    function = torch.compile(lambda x: suspect.negate(x), dynamic=True, backend="eager")
    if torch.__version__.startswith("2.10."):  # It cannot read a symbolic size as a number at all.
        with pytest.raises(RuntimeError, match="suspect::negate"):
            function(torch.ones(3))
        return
    with pytest.warns(UserWarning, match="suspect::negate: .*sym_size"):
        assert function(torch.ones(3)).tolist() == [-1] * 3


@pytest.mark.parametrize("kept_bytes", [0, 8])
def test_storage_that_is_too_small_is_refused(suspect, kept_bytes):
    x = torch.ones(4)
    x.untyped_storage().resize_(kept_bytes)
    with pytest.raises(RuntimeError, match=r"suspect::cube: .*storage"):
        suspect.cube(x)


def test_interleaved_views_share_nothing(suspect):
    z = torch.arange(8.0)
    suspect.swap_in(z[0::4], z[1:4:2])
    assert z.tolist() == [1, 0, 2, 4, 3, 5, 6, 7]
    with pytest.raises(RuntimeError, match="overlap"):
        suspect.swap_in(z[0::4], z[2:5:2])


def test_the_loop_of_vmap_judges_overlap_on_the_whole_batch(suspect):
    def add_to(total, x):
        suspect.add_to(total, x)
        return total

    rows = torch.tensor([[1.0], [10], [100]])
    assert torch.vmap(add_to, (0, None))(rows, rows[0]).flatten().tolist() == [2, 11, 101]
    with pytest.raises(RuntimeError, match="suspect::add_to"):
        torch.vmap(add_to)(torch.zeros(1).expand(3, 1), rows)


def test_a_copied_inout_warns_once_with_its_size_and_the_fix(suspect):
    total = torch.zeros(6)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for _ in range(2):
            suspect.add_to_copy(total[::2], torch.ones(3))
    (warning,) = said
    assert re.search("12 bytes .* opwright::strided", str(warning.message))
    assert total.tolist() == [2, 0] * 3


def test_errors_keep_their_class_and_survive_any_bytes(suspect):
    with pytest.raises(RuntimeError, match="allocate memory"):
        suspect.greedy(torch.ones(1))
    with pytest.raises(RuntimeError, match="suspect::greedy: caf"):
        suspect.greedy(torch.ones(1), garbled=True)
