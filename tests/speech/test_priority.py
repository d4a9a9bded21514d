import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from linesim.speech.priority import low_priority_executor


def priority():
    return os.getpriority(os.PRIO_PROCESS, threading.get_native_id())


def priority_of_a_new_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(priority).result()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a priority for each thread")
def test_the_thread_and_those_it_starts_give_way_but_its_maker_does_not():
    before = priority()
    with low_priority_executor(3) as pool:
        assert pool.submit(priority).result() == min(before + 3, 19)
        assert pool.submit(priority_of_a_new_thread).result() == min(before + 3, 19)
    assert priority() == before
