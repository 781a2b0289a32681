"""Hypothesis-driven corruption of files, for tests that assert on the set of outcomes."""

from hypothesis import given, settings
from hypothesis import strategies as st

from sonoplane import InputError

FIXED_UID = "1.2.826.0.1.3680043.8.498.1"  # a generated UID varies in length, which would shift the byte offsets


def generate_corruptions(data, offsets):
    """Return a strategy for copies of `data` in which 1 to 3 of the bytes at `offsets` differ."""

    def flip_bits(masks_by_offset):
        corrupted = bytearray(data)
        for offset, mask in masks_by_offset.items():
            corrupted[offset] ^= mask
        return bytes(corrupted)

    return st.dictionaries(st.sampled_from(offsets), st.integers(1, 255), min_size=1, max_size=3).map(flip_bits)


def fuzz_reader(read, path, data_strategy, example_count=40):
    """Write each example to `path` and call `read`. Return the accepted outputs and the error messages."""
    outputs, messages = [], []

    @settings(derandomize=True, max_examples=example_count, deadline=None, database=None)
    @given(data_strategy)
    def read_example(data):
        path.write_bytes(data)
        try:
            outputs.append(read(path))
        except InputError as error:
            messages.append(str(error))

    read_example()
    assert all(message.startswith(f"{path}: ") and "Madeup" not in message for message in messages)
    return outputs, messages


def find_name_offsets(data):
    """Return the offsets of the patient's name in `data`."""
    start = data.index(b"Madeup^Name")
    return range(start, start + len(b"Madeup^Name"))


def find_identification_offsets(data):
    """Return the offsets of the DICOM elements from SOP Instance UID to Patient's Name, with their tags and lengths."""
    return range(data.index(b"\x08\x00\x18\x00UI"), find_name_offsets(data).stop)
