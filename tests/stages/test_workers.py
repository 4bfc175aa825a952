"""Workers start only for work that takes longer than starting them."""

import operator
import os
import time

import pytest

from pipelines.stages import workers
from pipelines.stages.workers import mapped


def test_quick_work_stays_in_this_process():
    assert set(mapped(lambda _: os.getpid(), range(100), jobs=2)) == {os.getpid()}


@pytest.mark.parametrize("stream", [False, True])
def test_long_work_moves_to_workers_and_keeps_its_order(stream):
    def work(number):
        time.sleep(1.1 if number == 0 else 0)
        return number, os.getpid()

    numbers = (number for number in range(6)) if stream else range(6)
    done, processes = zip(*mapped(work, numbers, jobs=2), strict=True)
    assert done == tuple(range(6))
    assert processes[0] == os.getpid() not in processes[1:]


def test_long_work_goes_to_the_workers_that_are_running(monkeypatch):
    monkeypatch.setattr(workers, "_WORKER_START_SECONDS", 0)
    with workers.shared_pool(1) as pool:
        worker = pool.submit(os.getpid).result()
        assert list(workers.mapped(operator.call, [os.getpid] * 4, 2))[1:] == [worker] * 3
        assert pool.submit(os.getpid).result() == worker
    assert worker not in list(workers.mapped(operator.call, [os.getpid] * 4, 2))
