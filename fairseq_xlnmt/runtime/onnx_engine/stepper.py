"""An autoregressive decoder at work on one batch: its tensors, and how they follow the search."""

import numpy as np

from fairseq_xlnmt.runtime.onnx_engine.graph import Arrays, Graph
from fairseq_xlnmt.runtime.onnx_engine.layout import FIRST, LAST, MEMORY, NEXT, SHARED, STATE
from fairseq_xlnmt.text.codec import PAD

ONE = np.array(1)


class Stepper:
    """Has one row for each hypothesis. Every sentence has equally many, next to each other; at first it has one."""

    def __init__(self, decoder: Graph, reorder: Graph, loop: Graph | None, arrays: Arrays, candidates: int) -> None:
        self.run, self.reorder, self.loop = decoder.session.run, reorder, loop
        self.shared, self.memory, self.state = (
            [name for name in decoder.inputs if name.startswith(kind)] for kind in (SHARED, MEMORY, STATE)
        )
        self.feed = {name: arrays[name] for name in decoder.inputs if name in arrays}
        self.feed["candidates"] = np.array(candidates)
        self.position = np.zeros(1, dtype=np.int64)
        if "position" in decoder.inputs:
            self.feed["position"] = self.position
        self.aligns = "attention" in decoder.outputs
        self.outputs = ["scores", "words", "eos_scores", *["attention"] * self.aligns]
        self.outputs += [NEXT + name for name in self.state]
        self.per_sentence = 1

    def step(self, tokens: np.ndarray, best_only: bool = False) -> list[np.ndarray]:
        """Read `tokens` (rows,).

        Returns the best next words' log-probabilities and ids (rows, candidates), best first; that of EOS (rows,);
        and, if `aligns`, the attention (rows, source). `best_only` is quicker, and gives one candidate unless a row's
        best is padding.
        """
        self.feed["tokens"] = tokens
        results = self.run(self.outputs, self.feed | {"candidates": ONE} if best_only else self.feed)
        if best_only and PAD in results[1]:
            results = self.run(self.outputs, self.feed)
        self.feed.update(zip(self.state, results[-len(self.state) :], strict=True))
        self.position[0] += 1
        return results

    def continue_from(self, parents: np.ndarray) -> None:
        """Let each new hypothesis continue the row that `parents` (sentences, hypotheses) names."""
        # In a graph, since NumPy would ask the system for fresh pages at every step.
        reordered = self.reorder({**self.feed, "rows": parents.ravel()})
        self.feed.update((name, reordered[NEXT + name]) for name in self.state)
        self._widen(parents.shape[1])

    def run_ahead(self, rows: np.ndarray, tokens: np.ndarray, totals: np.ndarray, steps: int) -> Arrays:
        """For one sentence: continue `rows` with `tokens`, and go on searching until a hypothesis may end.

        Returns "all." + name for each output of `step`, and for the NEXT `rows`, `tokens` and `totals` that each step
        chose, stacked over at most `steps` steps. The last step's choice has not been followed.
        """
        assert self.loop is not None
        self._widen(len(rows))
        carried = {"rows": rows, "tokens": tokens, "totals": totals, "position": self.position}
        carried |= {name: self.feed[name] for name in self.state}
        found = self.loop(self.feed | {FIRST + name: carried[name] for name in carried} | {"steps": np.array(steps)})
        self.feed.update((name, found[LAST + name]) for name in self.state)
        self.position[0] += len(found["all.words"])
        return found

    def _widen(self, hypotheses: int) -> None:
        if hypotheses != self.per_sentence:
            for name in self.memory:
                self.feed[name] = self.feed[name][:: self.per_sentence].repeat(hypotheses, axis=0)
            self.per_sentence = hypotheses

    def drop(self, finished: np.ndarray, state_too: bool) -> np.ndarray:
        """Forget the sentences where `finished` is True, and return the former places of those that remain.

        The last sentences move into the gaps, so that the cost is that of the finished ones and not of the batch.
        """
        left = len(finished) - np.count_nonzero(finished)
        gaps, movers = np.flatnonzero(finished[:left]), left + np.flatnonzero(~finished[left:])
        for name in (*self.shared, *self.memory, *(self.state if state_too else ())):
            array = self.feed[name]
            by_sentence = array.reshape(len(finished), -1)
            by_sentence[gaps] = by_sentence[movers]
            self.feed[name] = array[: len(array) // len(finished) * left]
        places = np.arange(left)
        places[gaps] = movers
        return places
