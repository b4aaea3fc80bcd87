"""Checks and times every provider's forms of one case."""

import argparse
import os
import sys
from functools import partial
from typing import NoReturn

import torch

from . import providers, timing, traffic
from .cases import Case
from .inputs import Inputs
from .machine import Machine
from .overlap import overlap_of
from .projection import Projection
from .reference import Reference
from .results import Results, Row


class DeviceLost(Exception):
    """Results.faults names the form that did it."""


def resume_in_a_new_process(module: str) -> NoReturn:
    sys.stderr.flush()
    os.execv(sys.executable, [sys.executable, "-m", module, *sys.argv[1:], "--resume"])


class Runner:
    def __init__(self, options: argparse.Namespace, machine: Machine, results: Results) -> None:
        self._options, self._machine, self._results = options, machine, results
        self._projection: Projection | None = None

    def run(self, case: Case) -> Row:
        in_use, enough = traffic.bytes_in_use(case), 4 * self._machine.cache_bytes
        sets = min(enough // in_use + 1, self._options.max_sets)
        torch.manual_seed(self._options.seed)
        with self._machine.device:
            inputs = Inputs(case, sets)
            reference = Reference(inputs)
            self._projection = Projection(inputs) if case.projection else None
        row = Row(
            case.family,
            case.tokens,
            fits_in_cache=sets * in_use < enough,
            plain_copy=self._measure(self._plain_copies(case, sets), case),
            group=_group(case),
            follows_projection=case.projection > 0,
        )
        for provider in self._options.providers:
            for name, form in self._forms(provider, inputs, row).items():
                self._time_form(provider, name, form, inputs, reference, row)
        return row

    def _plain_copies(self, case: Case, sets: int) -> list[providers.Call]:
        """An elementwise kernel that moves as many bytes, and shares no code with any provider."""
        floats = -(-traffic.bytes_moved(case) // 8)
        aligned = -(-floats // 64) * 64
        sources, targets = torch.ones(2, sets, aligned, device=self._machine.device)[..., :floats]
        return [partial(torch.neg, x, out=y) for x, y in zip(sources, targets, strict=True)]

    def _forms(self, provider: str, inputs: Inputs, row: Row) -> providers.Forms:
        try:
            with self._machine.device:
                return providers.forms_of(provider, inputs)
        except providers.Unsupported as reason:
            row.absences[provider] = str(reason)
        except Exception as error:
            row.add_failure(provider, summary_of(error))
        return {}

    def _time_form(
        self,
        provider: str,
        name: str,
        form: providers.Form,
        inputs: Inputs,
        reference: Reference,
        row: Row,
    ) -> None:
        case, faults = inputs.case, self._results.faults
        key = f"{provider}, {name}, in {case.workload}"
        if key in faults:
            row.add_failure(provider, f"{name}: {faults[key]}")
            return
        try:
            needs_graph = provider == "ropewalk" and overlap_of(name) != "off"
            reference.check(_in_a_graph(form) if needs_graph else form)
            calls = [form(tokens) for tokens in inputs.sets]
            if self._projection:
                measured = self._projection.measure_after(calls, self._options.samples)
            else:
                measured = self._measure(calls, case)
        except Exception as error:
            if not self._machine.still_works():
                faults[key] = summary_of(error)
                raise DeviceLost(f"{key}: {faults[key]}") from error
            row.add_failure(provider, f"{name}: {summary_of(error)}")
            return
        row.timings.setdefault(provider, {})[name] = measured
        if self._machine.is_gpu and (provider, name, case.tokens) == ("ropewalk", "table", 1):
            host = timing.measure_host(calls[0], self._options.samples)
            self._results.host_us[case.family] = host

    def _measure(self, calls: list[providers.Call], case: Case) -> timing.Timing:
        in_use = traffic.bytes_in_use(case)
        return timing.measure(calls, self._machine.device, in_use, self._options.samples)


def _in_a_graph(form: providers.Form) -> providers.Form:
    return lambda tokens: partial(timing.run_in_a_graph, form(tokens))


def _group(case: Case) -> str:
    if case.yardstick != "plain_copy":
        return ""
    apart = "" if case.can_reach_a_plain_copy else " that cannot reach a plain copy"
    group = f", {case.group}" if case.group else ""
    return f"{case.workload}{group}{apart}, {case.tokens:,} tokens"


def summary_of(error: Exception) -> str:
    words = " ".join(str(error).split())
    short = words if len(words) <= 400 else f"{words[:200]} ... {words[-200:]}"
    return f"{type(error).__name__}: {short}"
