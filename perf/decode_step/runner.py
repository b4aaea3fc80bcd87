"""Checks and times every provider's forms in the step of one model."""

import argparse
import contextlib
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import median

import torch

from ..compare import timing
from ..compare.machine import Machine
from ..compare.providers import Unsupported
from ..compare.runner import DeviceLost, summary_of
from .model import CASES, Model
from .reference import Reference
from .results import CONTROL, Results, Row
from .step import Step, forms_of, make_step

Key = tuple[str, str]  # A provider and its form.
_BARE = "without a prologue"


class Runner:
    def __init__(self, options: argparse.Namespace, machine: Machine, results: Results) -> None:
        self._options, self._machine, self._results = options, machine, results

    def run(self, name: str, tokens: int) -> None:
        """Adds a row for each kind of attention."""
        rows = [Row(name, tokens, attention_overlaps) for attention_overlaps in (True, False)]
        whole = f"{name}, {tokens} token(s)"
        if whole in self._results.faults:
            return
        with self._reporting(whole, whole):
            torch.manual_seed(self._options.seed)
            with self._machine.device:
                model = Model(replace(CASES[name], batch=tokens), self._options.layers)
                reference = Reference(model)
            steps = self._steps(model, rows[0])
            for row in rows:
                if checked := self._checked(steps, reference, row):
                    self._time(checked, row)
        self._results.rows += [row for row in rows if row.added]

    @contextlib.contextmanager
    def _reporting(self, culprit: str, where: str) -> Iterator[None]:
        """Notes a failure and goes on. If CUDA is lost, the culprit is left out from then on."""
        try:
            yield
            torch.cuda.synchronize()
        except DeviceLost:
            raise
        except Exception as error:
            if not self._machine.still_works():
                self._results.faults[culprit] = summary_of(error)
                raise DeviceLost(f"{culprit}: {summary_of(error)}") from error
            self._results.failures[where] = summary_of(error)

    def _steps(self, model: Model, row: Row) -> dict[Key, Step]:
        steps = {}
        for provider in self._options.providers:
            forms, place = {}, f"{provider}, in {row.model}"
            with self._reporting(place, f"{place}, {row.tokens} token(s)"), self._machine.device:
                try:
                    forms = {} if place in self._results.faults else forms_of(provider, model)
                except Unsupported as reason:
                    self._results.absences[place] = str(reason)
            for name, by_layer in forms.items():
                culprit = f"{provider}, {name}, in {row.model}"
                if culprit not in self._results.faults:
                    with self._reporting(culprit, f"{culprit}, {row.tokens} token(s)"):
                        step = make_step(model, by_layer)
                        torch.cuda.synchronize()
                        steps[provider, name] = step
        return steps

    def _checked(self, steps: dict[Key, Step], reference: Reference, row: Row) -> dict[Key, Step]:
        right, kind = {}, "overlapped" if row.attention_overlaps else "plain"
        for (provider, name), step in steps.items():
            culprit = f"{provider}, {name}, in {row.model}"
            with self._reporting(culprit, f"{culprit}, {row.tokens} token(s), {kind} attention"):
                run = partial(step.run, row.attention_overlaps)
                run()  # Nothing may compile during a capture.
                reference.check(step, timing.capture(run).replay)
                right[provider, name] = step
        return right

    def _time(self, steps: dict[Key, Step], row: Row) -> None:
        """A form is held against the step without a prologue on the very same caches."""
        baseline_of = {key: (_BARE, str(id(step.caches[0]))) for key, step in steps.items()}
        baselines = {baseline_of[key]: step.without_prologue() for key, step in steps.items()}
        first = next(iter(baselines))
        baseline_of[CONTROL, CONTROL] = first
        everything = steps | baselines | {(CONTROL, CONTROL): baselines[first]}
        for step in [*steps.values(), *baselines.values()]:
            step.run(row.attention_overlaps)
        for _ in range(self._options.captures):
            times = self._rounds(everything, row.attention_overlaps)
            row.without_prologue.append(median(times[first]))
            for (provider, name), baseline in baseline_of.items():
                pairs = zip(times[provider, name], times[baseline], strict=True)
                added = median(full - bare for full, bare in pairs)
                row.added.setdefault(provider, {}).setdefault(name, []).append(added)

    def _rounds(self, steps: dict[Key, Step], attention_overlaps: bool) -> dict[Key, list[float]]:
        """Microseconds a layer. Each round replays every graph once, in an order of its own."""
        graphs = {
            key: timing.capture(partial(steps[key].run, attention_overlaps))
            for key in random.sample(list(steps), len(steps))
        }
        keys = list(graphs)
        order = [key for _ in range(self._options.rounds) for key in random.sample(keys, len(keys))]
        # A graph's first replay uploads it, and so is not counted.
        seconds = timing.time_replays([graphs[key] for key in keys + order])[-len(order) :]
        times = defaultdict(list)
        for key, time in zip(order, seconds, strict=True):
            times[key].append(time * 1e6 / self._options.layers)
        return times
