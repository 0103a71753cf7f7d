"""Time and peak memory of `nmn data clevr`, on CLEVR's files and on ten copies of their questions.

python -m benchmarks.clevr_scale --train Q.json --scenes S.json --images DIR --out runs/clevr-scale
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.visdial_scale import nmn
from corefnmn.io.formats import json_items


def write_copies(sources: Sequence[Path], copies: int, out: Path) -> int:
    """One file with the sources' questions so many times. Returns their number."""
    count = 0
    with out.open("w", encoding="utf-8") as file:
        file.write('{"questions": [')
        for source in list(sources) * copies:
            for question, _ in json_items(source, "questions.item"):
                file.write(("," if count else "") + json.dumps(question))
                count += 1
        file.write("]}")
    return count


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--train", type=Path, action="append", required=True)
    for name in ("--scenes", "--images", "--out"):
        parser.add_argument(name, type=Path, required=True)
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    for copies in (1, 10):
        path = options.out / f"questions-{copies}.json"
        count = write_copies(options.train, copies, path)
        given = "--train", path, "--scenes", options.scenes, "--images", options.images
        figures = nmn("data", "clevr", *given, "--out", options.out / "data", "--force")
        print(json.dumps({"questions": count} | figures), flush=True)


if __name__ == "__main__":
    main()
