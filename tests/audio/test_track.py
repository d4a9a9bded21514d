import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from linesim.audio.track import MAX_AHEAD_S, Track

_actions = st.tuples(
    st.sampled_from(["write", "write", "take", "clear"]), st.integers(-50, 400), st.integers(0, 300)
)


@given(st.lists(_actions, max_size=40))
def test_a_track_reads_like_one_long_array(actions):
    track, whole = Track(100, 0), np.zeros(20_000, np.float32)
    for number, (action, offset, length) in enumerate(actions, 1):
        taken = track.taken
        position = max(taken + offset, 0)
        if action == "write":
            track.write(position, np.full(length, number, np.float32))
            whole[max(position, taken) : position + length] = number
        elif action == "clear":
            track.clear(position)
            whole[max(position, taken) :] = 0
        else:
            samples, written = track.take(position)
            assert np.array_equal(samples, whole[taken:position]) and np.array_equal(written, samples > 0)


def test_audio_too_far_ahead_is_counted_and_not_kept():
    track = Track(100, 0)
    track.write(0, np.ones(100 * MAX_AHEAD_S + 70, np.float32))
    assert (track.end, track.unplayed) == (100 * MAX_AHEAD_S, 70)
