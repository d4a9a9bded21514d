"""Tests that phrases which are decoded together get the results that they would get alone."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from linesim.speech import whisper
from linesim.speech.batching import MAX_BATCH, BatchQueue
from linesim.speech.recognisers import open_recognisers
from tests.support.far_end import agent_speech


def while_busy(queue, requests):
    """Returns the futures of requests that were all made while the queue's one thread was busy."""
    started, free, queued = threading.Event(), threading.Event(), threading.Semaphore(0)

    class CountingLock:
        lock = queue._lock

        def __enter__(self):
            self.lock.acquire()

        def __exit__(self, *_):
            self.lock.release()
            queued.release()

    queue._lock = CountingLock()
    with ThreadPoolExecutor(len(requests) + 1) as threads:
        threads.submit(queue.run, lambda: (started.set(), free.wait()))
        started.wait()
        futures = []
        for request in requests:
            futures.append(threads.submit(queue.run_in_batch, *request))
            queued.acquire()
        free.set()
    return futures


def test_waiting_steps_of_one_kind_are_joined_up_to_a_limit_and_each_gets_its_own_result():
    batches = []

    def double(items):
        batches.append(list(items))
        return [2 * item for item in items]

    numbers = range(2 * MAX_BATCH + 1)
    futures = while_busy(BatchQueue(1), [(double, number % 2, number) for number in numbers])
    assert [future.result() for future in futures] == [2 * number for number in numbers]
    assert batches == [list(numbers[:-1:2]), list(numbers[1::2]), [numbers[-1]]]


def test_an_error_reaches_every_step_of_its_batch_and_the_queue_goes_on():
    def fail(items):
        raise ValueError("damaged")

    queue = BatchQueue(1)
    for future in while_busy(queue, [(fail, "kind", 1), (fail, "kind", 2)]):
        with pytest.raises(ValueError, match="damaged"):
            future.result()
    assert queue.run_in_batch(list, "kind", 3) == 3


def test_a_phrase_has_the_same_tokens_and_scores_in_a_batch_even_if_its_own_limit_cuts_it_short():
    model = open_recognisers().first
    texts = "We close at ten tonight.", "Yes."
    long, short = (model._encode(whisper._prepared(agent_speech(text).samples), 10) for text in texts)
    pieces = [(long, 40), (short, 20), (long, 4)]

    def generate(pieces):
        results = whisper._generate(model._model, model._prompt("en", None), 1, pieces)
        return [(each.sequences_ids, each.scores, each.no_speech_prob) for each in results]

    alone = [generate([piece])[0] for piece in pieces]
    assert generate(pieces) == alone
    assert len(alone[0][0][0]) > len(alone[2][0][0]) == 4
