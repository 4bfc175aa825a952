"""Jobs at full size: python -m tests.speed.full_size wikinews|dacsa|crawl SIZE [STEP...]"""

import argparse
import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from pipelines.corpus.folder import open_dataset
from tests.commands import NEWSSUM
from tests.speed.generated_web import served, sitemaps, write_dumps
from tests.speed.measure import measured
from tests.speed.pairs import write_table

STEPS = (
    *("help", "crawl", "crawl-again", "crawl-python", "build", "rerun", "filter", "status"),
    *("report", "report-python"),
    *("publish", "publish-python", "benchmark", "benchmark-python", "build-python"),
    *("rebuild", "rebuild-again", "rebuild-python"),
)
# Without waiting for politeness, so that newssum's own work is what gets timed.
NETWORK = {
    "contact": "speed@example.org",
    "allow_private": True,
    "host_delay": 0.0,
    "archive_rate": 10_000.0,
    "index_rate": 10_000.0,
}


def write_config(path, **tables):
    lines = []
    for name, table in tables.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    path.write_text("\n".join(lines))
    return ["--config", path]


def call(function, *arguments, network=None, **keywords):
    """The command that makes a Python call. Paths become strings."""
    arguments, keywords = json.loads(json.dumps([arguments, keywords], default=str))
    online = f", network=Network(**{network})" if network else ""
    code = f"import {function.rpartition('.')[0]}; {function}(*{arguments}, **{keywords}{online})"
    imports = "from pipelines.web.settings import Network; " if network else ""
    return [sys.executable, "-c", imports + code]


def wikinews_commands(folder, stories, stack):
    archive, origins = stack.enter_context(served())
    dumps = sorted(folder.glob("*.bz2")) or write_dumps(folder, stories, origins)
    network = NETWORK | {"wayback_url": archive}
    config = write_config(folder / "plain.toml", network=network)
    changed = write_config(folder / "changed.toml", network=network, filters={"min_ratio": 2.5})
    build = [*NEWSSUM, "wikinews", "build", *(f"--dump={dump}" for dump in dumps)]
    build += ["--out", folder / "out", "--work", folder / "work"]
    return {
        "build": build + config,
        "filter": build + changed,
        "build-python": call(
            "wikinewssum.build", folder / "out2", dump=dumps, work=folder / "work2", network=network
        ),
        **rebuild_commands(folder, network, config),
    }


def dacsa_commands(folder, pairs, _):
    table = folder / "pairs.jsonl"
    if not table.exists():
        write_table(table, pairs)
    build = [*NEWSSUM, "dacsa", "build", table, "--out", folder / "out", "--work", folder / "work"]
    return {
        "build": build,
        "filter": build + write_config(folder / "changed.toml", filters={"min_article": 400}),
        "build-python": call("dacsa.build", folder / "out2", table, work=folder / "work2"),
    }


def crawl_commands(folder, pages, stack):
    archive, origins = stack.enter_context(served())
    network, listed = NETWORK | {"wayback_url": archive}, sitemaps(origins, pages)
    config = write_config(folder / "plain.toml", network=network)
    crawl = [*NEWSSUM, "dacsa", "crawl", *listed, "--work", folder / "work", *config]
    return {
        "crawl": crawl,
        "crawl-again": crawl,
        "crawl-python": call("dacsa.crawl", listed, work=folder / "work2", network=network),
        "build": [*NEWSSUM, "dacsa", "build", "--out", folder / "out", "--work", folder / "work"],
        **rebuild_commands(folder, network, config),
    }


def rebuild_commands(folder, network, config):
    release = folder / "release"
    rebuild = [*NEWSSUM, "rebuild", release, "--out", folder / "rebuilt"]
    rebuild += ["--work", folder / "work3", *config]
    python = call(
        "pipelines.release.rebuild",
        release,
        folder / "rebuilt2",
        work=folder / "work4",
        network=network,
    )
    return {"rebuild": rebuild, "rebuild-again": rebuild, "rebuild-python": python}


def shared_commands(folder):
    out = folder / "out"
    return {
        "help": [*NEWSSUM, "--help"],
        "status": [*NEWSSUM, "status", "--work", folder / "work"],
        "report": [*NEWSSUM, "report", out],
        "report-python": call("pipelines.report.report", out),
        "publish-python": call("pipelines.release.publish", out, save=folder / "release2"),
        "benchmark-python": call("pipelines.benchmark.run", out, "lead", out=folder / "scores2"),
        "publish": [*NEWSSUM, "publish", out, "--save", folder / "release"],
        "benchmark": [*NEWSSUM, "benchmark", out, "--systems", "lead", "--out", folder / "scores"],
    }


def disk(folder):
    return {
        path.name: round(sum(file.stat().st_size for file in path.rglob("*")) / 1e6)
        for path in sorted(folder.iterdir())
        if path.is_dir()
    }


CORPORA = {"wikinews": wikinews_commands, "dacsa": dacsa_commands, "crawl": crawl_commands}


def main(corpus, size, steps, keep):
    with ExitStack() as stack:
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        commands = shared_commands(folder) | CORPORA[corpus](folder, size, stack)
        commands["rerun"] = commands["build"]
        for step in steps or [step for step in STEPS if step in commands]:
            print(f"{step}: {measured(commands[step])}; MB on disk: {disk(folder)}", flush=True)
            if step in ("build", "filter"):
                for stage in open_dataset(folder / "out").ledger["stages"]:
                    print("  {name}: {in:,} in, {out:,} out {dropped}".format(**stage), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("size", type=int, help="articles, pairs or pages")
    parser.add_argument("steps", nargs="*", help=f"of {', '.join(STEPS)}; all by default")
    parser.add_argument("--keep", type=Path, help="a folder for the data, which is then kept")
    main(**vars(parser.parse_args()))
