"""Joining the lines of concurrent requests into batches.

Nothing waits for a batch to fill: whatever arrives while the model is busy goes into its next batch.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Job(Generic[Key, Result]):
    key: Key
    lines: list[str]
    results: asyncio.Future[list[Result]]


class Batcher(Generic[Key, Result]):
    """Calls `work(key, lines)`, which gives one result a line, in a thread and one call at a time."""

    def __init__(self, work: Callable[[Key, list[str]], list[Result]], batch_lines: int) -> None:
        self._work = work
        self._batch_lines = batch_lines
        self._waiting: deque[_Job[Key, Result]] = deque()
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, key: Key, lines: list[str]) -> list[Result]:
        """Only lines with equal keys share a batch."""
        job: _Job[Key, Result] = _Job(key, lines, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        return await asyncio.shield(job.results)

    async def _drain(self) -> None:
        while self._waiting:
            await self._run(self._next_batch())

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
