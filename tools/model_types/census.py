"""Counts the model types that the installed ropewalk reads and patches as transformers does.

Run `PYTHONPATH=tools python -m model_types.census`. It fails if any is wrong.
"""

import argparse
import logging
import sys
import textwrap
import warnings
from collections import Counter

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from . import configs, patching
from .catalogue import config_classes, speaks_of_rotation
from .observe import Observation, observe
from .small_models import sizes
from .table import read_table
from .wrappers import text_key


def rotating(names: list[str]) -> dict[str, Observation]:
    """The types that run here, and rotate."""
    found = {}
    for name in names:
        try:
            seen = observe(sizes(name))
        except Exception:
            continue
        if any(seen.layers):
            found[name] = seen
    return found


def note(name: str, verdict: str, detail: object = "") -> str:
    if verdict != "right" or detail:
        print(f"  {name}: {verdict} {textwrap.shorten(str(detail), 300)}", flush=True)
    return verdict


def count_configs(types: dict[str, Observation], with_changes: bool) -> dict[str, str]:
    verdicts = {}
    for name, seen in types.items():
        found = {configs.verdict(x, seen) for x in (sizes(name), configs.saved(seen.config))}
        wrong = list(configs.wrong_changes(name)) if with_changes else []
        verdict = "wrong" if wrong else max(found, key=["right", "refused", "wrong"].index)
        verdicts[name] = note(name, verdict, wrong or "")
    return verdicts


def count_unknown(types: dict[str, Observation]) -> Counter[str]:
    """With another name, and `like`, as an error advises."""
    counts: Counter[str] = Counter()
    for name, seen in types.items():
        config = configs.saved(seen.config) | {"model_type": "unknown"}
        found = configs.verdict(config, seen), configs.verdict(config, seen, like=name)
        counts[note(name, "wrong" if "wrong" in found else found[1])] += 1
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", help="all by default")
    parser.add_argument("--quick", action="store_true", help="do not also change each key in turn")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(logging.CRITICAL)
    names = [x for x in sorted(config_classes()) if speaks_of_rotation(x) and not text_key(x)]
    types = rotating(options.types or names)
    decoders = [name for name in types if name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES]
    print(f"transformers {transformers.__version__}; the table has {len(read_table())} types")

    read = count_configs(types, not options.quick)
    counts = {
        "configs": Counter(read.values()),
        "configs of text decoders": Counter(read[name] for name in decoders),
        "configs under an unknown name, with like": count_unknown(types),
        "patched language models": Counter(note(x, *patching.verdict(x)) for x in decoders),
    }
    for what, count in counts.items():
        print(f"{what}: {', '.join(f'{n} {verdict}' for verdict, n in count.most_common())}")
    return int(any(count["wrong"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
