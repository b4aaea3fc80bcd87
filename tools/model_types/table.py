"""Reads and writes the table of model types that the library compiles in."""

import json
import re
from pathlib import Path

import transformers

from .catalogue import Config

TABLE = Path(__file__).parents[2] / "src/config/model_types.inc"


def read_table() -> dict[str, Config]:
    rows = re.findall(r'(?m)^\{"(.+?)", R"\((.*)\)"\},$', TABLE.read_text())
    return {name: json.loads(facts) for name, facts in rows}


def write_table(table: dict[str, Config]) -> None:
    rows = (f'{{"{name}", R"({json.dumps(table[name])})"}},\n' for name in sorted(table))
    TABLE.write_text(
        f"// Made by tools/model_types from transformers {transformers.__version__}. Do not edit.\n"
        "// model_types.hpp explains the facts.\n" + "".join(rows)
    )


def print_changes(old: dict[str, Config], new: dict[str, Config]) -> None:
    for name in sorted(old.keys() | new.keys()):
        if name not in old or name not in new:
            print(f"{name} is {'new' if name in new else 'gone'}")
            continue
        for fact in sorted(old[name].keys() | new[name].keys()):
            before, after = (json.dumps(table[name].get(fact)) for table in (old, new))
            if before != after:
                print(f"{name}: {fact} was {before}, and is {after}")
