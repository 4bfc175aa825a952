"""A Dask cluster in place of the local worker processes."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager

from pipelines.console import log
from pipelines.errors import NewssumError

_CONNECT_SECONDS = 10


@contextmanager
def cluster_pool(scheduler: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise NewssumError("--scheduler needs Dask: pip install 'newssum[cluster]'") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NewssumError(
            f"No Dask scheduler answers at {scheduler} ({error}): check the address."
        ) from None
    with client:
        if not client.nthreads():
            log.warning("The scheduler has no workers yet: the stages will wait for one.")
        try:
            # The work folder is the cache. Dask's own would hide a deleted shard.
            yield client.get_executor(pure=False)
        except KilledWorker:
            raise NewssumError(
                "One shard killed several of the cluster's workers, perhaps for lack of memory: "
                "give them more, and run again. Finished work is kept."
            ) from None
        except CancelledError:
            raise NewssumError(
                f"The scheduler at {scheduler} went away: run again. Finished work is kept."
            ) from None
