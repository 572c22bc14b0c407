"""How a library's exception becomes the reason why a file cannot be read."""

import errno

import pytest

from ogive.core.errors import BadFileError
from ogive.sources.faults import damaged, reading, unsupported


def reason_for(error):
    with pytest.raises(BadFileError) as caught, reading("a.h5"):
        raise error
    assert caught.value.path == "a.h5"
    return caught.value.reason


def test_a_reader_tells_damage_from_what_it_cannot_read():
    assert reason_for(damaged("a hole")) == "it is damaged (a hole)"
    reason = reason_for(unsupported("Speex", "convert it"))
    assert reason == "it is valid, but ogive cannot read Speex; convert it"


@pytest.mark.parametrize("error", [KeyError("x"), NotImplementedError(), OSError("bad\n  node")])
def test_an_unexplained_exception_is_not_taken_for_damage(error):
    reason = reason_for(error)
    assert reason.startswith("decoding it failed, so either it is damaged or it uses a feature")
    assert reason.endswith(("says: 'x')", "says: NotImplementedError)", "says: bad node)"))


def test_an_error_of_the_system_is_given_in_its_usual_words():
    error = OSError(errno.EACCES, "Unable to synchronously open file (flags = 0, o_flags = 0)")
    assert reason_for(error) == "Permission denied"
