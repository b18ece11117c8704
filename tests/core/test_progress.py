import threading

import pytest

from fedfire.core.progress import map_in_threads


@pytest.mark.parametrize(("cores", "threads"), [(0.5, 1), (2.5, 3)])
def test_a_map_keeps_its_order_and_has_a_thread_for_each_usable_core(monkeypatch, cores, threads):
    monkeypatch.setattr("fedfire.core.progress.usable_cores", lambda: cores)
    all_at_work = threading.Barrier(threads, timeout=60)
    workers = set()

    def square(number):
        workers.add(threading.get_ident())
        if number < threads:
            all_at_work.wait()
        return number**2

    assert list(map_in_threads(square, range(300), "Squaring")) == [n**2 for n in range(300)]
    assert len(workers) == threads
