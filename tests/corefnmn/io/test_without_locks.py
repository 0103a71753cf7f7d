"""HDF5 files where the system has no `flock`, as on some NFS and Lustre mounts."""

import os
import shutil
import subprocess
import sys

import pytest

NO_LOCKS = "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }\n"
WRITE_AND_READ = """
import sys
from pathlib import Path
import h5py, numpy as np, pytest
from corefnmn.datasets.visdial import store
from corefnmn.io.features import writer
from corefnmn.io.features.sources import Source
from corefnmn.io.features.store import FeatureFiles

with pytest.raises(OSError, match="lock"):
    h5py.File("locked.h5", "w", locking=True)
path, sources = Path("features.h5"), [Source(7, "7.jpg", 1), Source(8, "8.jpg", 1)]
settings = writer.Settings("net", "weights", 32, "1/1")
for row in range(2):  # it is made, and then resumed
    writer.refuse_other_file(path, force=False)
    with writer.writing(path, sources, (1, 1, 2), settings, force=False) as rows:
        rows.write(row, sources[row], np.full((1, 1, 2), row, np.float16))
        rows.finish()
assert FeatureFiles([path]).read([7, 8]).tolist() == [[[0, 0]], [[1, 1]]]
stored = Path(sys.argv[1])
released = FeatureFiles([stored / "features.h5"])
assert released.read(released.image_ids).any()
with store.opened(stored / "visdial.h5") as file:
    assert "valid" in file
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="it preloads C")
def test_features_and_data_sets_need_no_locks(root, tmp_path):
    library = tmp_path / "no_locks.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"]
    subprocess.run(command, input=NO_LOCKS, text=True, check=True)
    env = os.environ | {"LD_PRELOAD": str(library), "PYTHONPATH": str(root)}
    env.pop("HDF5_USE_FILE_LOCKING", None)
    command = [sys.executable, "-c", WRITE_AND_READ, root / "tests" / "stored" / "1"]
    ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
