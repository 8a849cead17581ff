from pathlib import Path

from sweeps.store import checkpoints
from tests.support import write


def test_a_file_that_is_too_large_for_one_copy_request_is_streamed(monkeypatch):
    write("bucket/p/from/small", "ab")
    write("bucket/p/from/large", "abcdef")
    Path("bucket/p/to").mkdir()
    store = checkpoints.ObjectStore(Path("bucket").absolute().as_uri(), "p", {})
    system, root = store._opened

    class Capped:
        """As S3, with 4 bytes for its 5 GiB."""

        def __getattr__(self, name):
            return getattr(system, name)

        def copy_file(self, source, target):
            if Path(source).stat().st_size > 4:
                raise OSError("The specified copy source is larger than the maximum allowable size")
            system.copy_file(source, target)

    store._opened = Capped(), root
    monkeypatch.setattr(checkpoints, "_MAX_COPY_BYTES", 4)
    store.duplicate("from", "to")
    assert {file.name: file.read_text() for file in Path("bucket/p/to").iterdir()} == {
        "small": "ab",
        "large": "abcdef",
    }
