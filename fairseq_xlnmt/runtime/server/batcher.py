"""Joining the lines of concurrent requests into batches.

Whatever arrives while the model is busy goes into its next batch. A lone client never waits for a batch to fill.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass

_LONGEST_PAUSE = 0.03  # seconds


@dataclass(frozen=True)
class _Job[Key: Hashable, Result]:
    key: Key
    lines: list[str]
    results: asyncio.Future[list[Result]]


class Batcher[Key: Hashable, Result]:
    """Calls `work(key, lines)`, which gives one result a line, in a thread and one call at a time."""

    def __init__(self, work: Callable[[Key, list[str]], list[Result]], batch_lines: int) -> None:
        self._work = work
        self._batch_lines = batch_lines
        self._waiting: deque[_Job[Key, Result]] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._arrived = asyncio.Event()

    async def submit(self, key: Key, lines: list[str]) -> list[Result]:
        """Only lines with equal keys share a batch."""
        job: _Job[Key, Result] = _Job(key, lines, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self._arrived.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        return await asyncio.shield(job.results)

    async def _drain(self) -> None:
        while self._waiting:
            batch, start = self._next_batch(), time.monotonic()
            await self._run(batch)
            # Clients that were just answered often ask again at once. Without a pause for them,
            # the clients settle into two groups that take turns, and every batch is half the size.
            if sum(len(job.lines) for job in [*batch, *self._waiting]) < self._batch_lines:
                await self._gather(len(batch) + len(self._waiting), min(time.monotonic() - start, _LONGEST_PAUSE))

    async def _gather(self, jobs: int, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while len(self._waiting) < jobs:
                    self._arrived.clear()
                    await self._arrived.wait()

    def _next_batch(self) -> list[_Job[Key, Result]]:
        """The oldest job, and those that may go with it."""
        key, size, batch = self._waiting[0].key, 0, []
        for _ in range(len(self._waiting)):
            job = self._waiting.popleft()
            if job.key == key and size < self._batch_lines:
                batch.append(job)
                size += len(job.lines)
            else:
                self._waiting.append(job)
        return batch

    async def _run(self, batch: list[_Job[Key, Result]]) -> None:
        try:
            results = await asyncio.to_thread(self._work, batch[0].key, [line for job in batch for line in job.lines])
        except Exception as error:
            if len(batch) == 1:
                batch[0].results.set_exception(error)
                return
            # One client's text must not fail another's request.
            for job in batch:
                await self._run([job])
            return
        remaining = iter(results)
        for job in batch:
            job.results.set_result([next(remaining) for _ in job.lines])
