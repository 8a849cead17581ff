"""A program that was written against a release keeps working."""

from .surface import RELEASED, surface


def test_every_released_name_flag_and_key_is_still_there():
    released = set(RELEASED.read_text().splitlines())
    assert len(released) > 300
    assert sorted(released - surface()) == []
