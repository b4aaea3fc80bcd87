"""What happens to a folder that has results already."""

import argparse


def add_reuse_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--resume", action="store_true", help="keep the rows in --save-path, and add the others")
    add("--overwrite", action="store_true", help="replace the results in --save-path")


def prepare_folder(parser: argparse.ArgumentParser, options: argparse.Namespace, file: str) -> None:
    saved = options.save_path / file
    try:
        if saved.exists() and not (options.resume or options.overwrite):
            parser.error(f"{saved} exists; choose another --save-path, --resume or --overwrite")
        options.save_path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--save-path: {error}")
