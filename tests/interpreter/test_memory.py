"""An address leads to its own buffer, and an access outside that buffer harms no other."""

import numpy as np
import pytest

from pytest_triton_sim.interpreter.memory import Buffer, Memory, address_of

OUTSIDE = np.int32([-7])


@pytest.fixture
def arrays():
    return [np.arange(8, dtype=np.int32), np.int32([100, 101]), np.arange(200, 204, dtype=np.int32)]


@pytest.fixture
def memory(arrays):
    return Memory([Buffer(each.view(np.uint8)) for each in arrays])


def at(buffer, *indices):
    return address_of(buffer, 0) + 4 * np.int64(indices)


def test_one_access_may_reach_several_buffers(memory):
    addresses = np.concatenate([at(2, 3), at(0, 5, 1), at(2, 0)])
    assert memory.load(addresses, OUTSIDE).tolist() == [203, 5, 1, 200]
    assert [each.is_read for each in memory.buffers] == [True, False, True]
    assert not any(each.is_written or each.strays for each in memory.buffers)


def test_a_load_outside_a_buffer_is_noted_and_reads_no_neighbour(memory):
    assert memory.load(at(1, -1, 0, 1, 2), OUTSIDE).tolist() == [-7, 100, 101, -7]
    assert [each.strays for each in memory.buffers] == [set(), {"load"}, set()]


def test_a_store_outside_a_buffer_is_noted_and_dropped(memory, arrays):
    memory.store(at(1, -1, 1, 2), np.int32([1, 2, 3]))
    assert [each.tolist() for each in arrays] == [[*range(8)], [100, 2], [*range(200, 204)]]
    assert (memory.buffers[1].strays, memory.buffers[1].is_written) == ({"store"}, True)


def test_an_access_wholly_outside_does_not_count_as_a_use(memory):
    memory.store(at(0, 8), np.int32([1]))
    assert (memory.buffers[0].strays, memory.buffers[0].is_written) == ({"store"}, False)


def test_an_access_without_lanes_does_nothing(memory):
    assert memory.load(at(0), OUTSIDE).size == 0
    assert not memory.buffers[0].is_read


def test_bytes_can_be_read_as_another_type(memory, arrays):
    halves = memory.load(address_of(2, 0) + 2 * np.arange(8), np.int16([0]))
    np.testing.assert_array_equal(halves, arrays[2].view(np.int16))


def test_an_element_that_is_only_partly_inside_is_outside():
    memory = Memory([Buffer(np.ones(6, np.uint8))])
    assert memory.load(at(0, 0, 1), OUTSIDE).tolist() == [0x01010101, -7]


def test_a_buffer_hears_of_a_load_in_time_to_fill_itself():
    class Lazy(Buffer):
        def touch(self, indices, width, writes):
            self.data.view(np.int32)[indices] = indices * width

    memory = Memory([Lazy(np.zeros(32, np.uint8))])
    assert memory.load(at(0, 3, 7), OUTSIDE).tolist() == [12, 28]


@pytest.mark.parametrize(
    ("addresses", "words"),
    [
        (np.int64([0x7F00_0000_0000]), "made from a number"),
        (at(3, 0), "made from a number"),
        (at(0, 0) + 2, "not aligned"),
        (at(0, 2**29), "far outside"),
        (at(0, -(2**29)), "far outside"),
    ],
)
def test_an_address_that_means_nothing_is_refused(memory, addresses, words):
    with pytest.raises(NotImplementedError, match=words):
        memory.load(addresses, OUTSIDE)
