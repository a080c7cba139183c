"""The encoder's and the decoder's work as functions from named tensors to named tensors, ready to be traced."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from fairseq_xlnmt.modules.stepwise import StepwiseDecoder
from fairseq_xlnmt.runtime.onnx_engine.export.layers import Tensors
from fairseq_xlnmt.runtime.onnx_engine.layout import MEMORY, NEXT, SHARED, STATE
from fairseq_xlnmt.text.codec import EOS


class Axes(NamedTuple):
    batch: int
    source: int | None


class Passes:
    """`examples` are two inputs of the encoder that differ in batch size and, by more, in length."""

    def __init__(self, model: Any, examples: list[Tensors]) -> None:
        self.model = model
        self.template, other = map(self._encode, examples)
        more_rows, more_tokens = (b - a for a, b in zip(*(each["tokens"].shape for each in examples), strict=True))
        self.axes = {}
        for (name, tensor), larger in zip(_flat(self.template).items(), _flat(other).values(), strict=True):
            growth = [b - a for a, b in zip(tensor.shape, larger.shape, strict=True)]
            self.axes[name] = Axes(
                growth.index(more_rows), growth.index(more_tokens) if more_tokens in growth else None
            )

    def _encode(self, inputs: Tensors) -> dict[str, Any]:
        tokens, tags = inputs["tokens"], {name: inputs[name] for name in ("src_lang", "tgt_lang") if name in inputs}
        return self.model.encoder(tokens, torch.ones_like(tokens).sum(dim=1), **tags)

    def memory(self, inputs: Tensors) -> Tensors:
        """The encoder's output, batch-first and with `inputs["padding"]` more source positions, if that is given."""
        memory = {}
        for name, tensor in _flat(self._encode(inputs)).items():
            batch, source = self.axes[name]
            if source is not None and "padding" in inputs:
                shape: list[Any] = list(tensor.shape)
                shape[source] = inputs["padding"]
                # Masks are True at padding.
                tensor = torch.cat([tensor, tensor.new_full(shape, int(tensor.dtype == torch.bool))], dim=source)
            memory[name] = tensor.transpose(0, batch) if batch else tensor
        return memory

    def encoder_out(self, memory: Tensors) -> dict[str, Any]:
        """`memory` back in the form that the model's decoder expects."""

        def restored(name: str) -> Tensor:
            return memory[name].transpose(0, self.axes[name].batch) if self.axes[name].batch else memory[name]

        return {
            key: restored(f"{MEMORY}{key}")
            if isinstance(value, Tensor)
            else [restored(f"{MEMORY}{key}.{index}") for index in range(len(value))]
            for key, value in self.template.items()
        }

    def logits(self, features: Tensor, inputs: Tensors) -> Tensor:
        """(rows, time, width) -> (rows * time, words): the whole vocabulary, or the shortlist in `inputs`."""
        features = features.reshape(-1, self.model.decoder.output_projection.in_features)
        if "output_words" not in inputs:
            return self.model.decoder.output_projection(features)
        bias = inputs[f"{SHARED}output_bias"]  # (sentences, 1, words); minus infinity for other sentences' words
        logits = features @ (inputs["output_weight"].float() * inputs["output_scale"])
        return (logits.reshape(bias.size(0), -1, bias.size(2)) + bias).flatten(0, 1)

    @staticmethod
    def ids(columns: Tensor, inputs: Tensors) -> Tensor:
        return inputs["output_words"][columns] if "output_words" in inputs else columns


def _flat(encoder_out: dict[str, Any]) -> Tensors:
    flat = {}
    for key, value in encoder_out.items():
        if isinstance(value, Tensor):
            flat[f"{MEMORY}{key}"] = value
        else:
            flat |= {f"{MEMORY}{key}.{index}": tensor for index, tensor in enumerate(value)}
    return flat


class StepwisePasses(Passes):
    def encode(self, inputs: Tensors) -> Tensors:
        """The memory, and the decoder's state before its first step."""
        memory, decoder = self.memory(inputs), self.model.decoder
        encoder_out = self.encoder_out(memory)
        if isinstance(decoder, StepwiseDecoder):
            return memory | {STATE + name: value for name, value in decoder.initial_state(encoder_out).items()}
        # In a dry step every attention finds its memory and starts its cache; the rest is dropped from the graph.
        state: dict[str, Any] = {"position": torch.zeros(1, dtype=torch.long), "sentences": inputs["tokens"].size(0)}
        decoder.extract_features(inputs["tokens"][:, -1:], encoder_out=encoder_out, incremental_state=state)
        return memory | {name: value for name, value in state.items() if name.startswith((SHARED, STATE))}

    def decode(self, inputs: Tensors) -> Tensors:
        """One step; see `Stepper.step`."""
        decoder, encoder_out, tokens = self.model.decoder, self.encoder_out(inputs), inputs["tokens"][:, None]
        names = [name for name in inputs if name.startswith(STATE)]
        if isinstance(decoder, StepwiseDecoder):
            features, attention, state = decoder.advance(
                tokens, encoder_out, {name.removeprefix(STATE): inputs[name] for name in names}
            )
            state = {STATE + name: value for name, value in state.items()}
        else:
            state = dict(inputs)
            features, extra = decoder.extract_features(tokens, encoder_out=encoder_out, incremental_state=state)
            attention = extra["attn"][0]
        log_probs = self.logits(features, inputs).log_softmax(dim=-1)
        scores, columns = log_probs.topk(inputs["candidates"])  # type: ignore[arg-type]
        # A shortlist begins with the special symbols, so EOS keeps its column.
        found = {"scores": scores, "words": self.ids(columns, inputs), "eos_scores": log_probs[:, EOS]}
        return found | {"attention": attention[:, 0]} | {NEXT + name: state[name] for name in names}

    def example(self, encoded: Tensors, hypotheses: int) -> Tensors:
        """An input of `decode`, with so many hypotheses for each sentence and as many steps behind it."""
        inputs = _repeated(encoded, hypotheses)
        rows = len(next(tensor for name, tensor in inputs.items() if name.startswith(STATE)))
        inputs |= {"tokens": torch.full((rows,), EOS), "candidates": torch.tensor(hypotheses)}
        for step in range(hypotheses):
            found = self.decode(inputs | {"position": torch.tensor([step])})
            inputs |= {name.removeprefix(NEXT): tensor for name, tensor in found.items() if name.startswith(NEXT)}
        return inputs | {"position": torch.tensor([hypotheses])}


class OnePassPasses(Passes):
    def encode(self, inputs: Tensors) -> Tensors:
        memory = self.memory(inputs)
        return memory | {"slots": self.model.predict_slots(self.encoder_out(memory))}

    def decode(self, inputs: Tensors) -> Tensors:
        """Each slot's best word, its log-probability and the blank's: (rows, slots)."""
        canvas = self.model.empty_canvas(inputs["slots"])
        logits = self.logits(self.model.decoder.extract_features(canvas, self.encoder_out(inputs)), inputs)
        columns, scores, blank_scores = (part.reshape(canvas.shape) for part in self.model.best_words(logits))
        return {"words": self.ids(columns, inputs), "scores": scores, "blank_scores": blank_scores}

    def example(self, encoded: Tensors, hypotheses: int) -> Tensors:
        inputs = _repeated(encoded, hypotheses)
        return inputs | {"slots": torch.arange(len(inputs["slots"])) + 3}


def _repeated(encoded: Tensors, times: int) -> Tensors:
    """With a row for each hypothesis where the decoder wants one."""
    return {
        name: tensor.repeat_interleave(times, dim=0) if name.startswith((MEMORY, STATE, "slots")) else tensor
        for name, tensor in encoded.items()
    }
