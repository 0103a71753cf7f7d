"""Which files a data set's path may stand for, so that no command writes over one of them."""

from pathlib import Path

from corefnmn.datasets.mnist_dialog import original, store
from corefnmn.datasets.visdial import store as visdial


def files_of(data: str | Path) -> list[Path]:
    names = store.FILE_NAME, original.FILE_NAME, visdial.FILE_NAME
    return [Path(data), *(Path(data, name) for name in names)]
