"""What a Dask worker does with a shard. A worker outlives a run, and so do the modules that it has imported."""

import pickle
import sys
import sysconfig
import threading
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from stepcheck._version import __version__
from stepcheck.model.errors import InputError
from stepcheck.workflows.spreading.crew import CrewError

_LIBRARIES = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib"))
_loading = threading.Lock()
_fresh_at = time.time()


def work(version: str, packed_task: bytes, shard: bytes) -> bytes:
    if version != __version__:
        raise CrewError(f"it has stepcheck {__version__}, and this is {version}. Install the same on both.")
    with _loading:
        task = _loaded(packed_task)
    return pickle.dumps(task(pickle.loads(shard)))


@lru_cache(maxsize=4)
def _loaded(packed_task: bytes) -> Any:
    _forget_edited_code()
    try:
        return pickle.loads(packed_task)[0]  # a task imports the user's code as it is unpacked
    except InputError as error:
        raise CrewError(str(error)) from None


def _forget_edited_code() -> None:
    """Or the next run would test the agent as it was before the edit. One edit outdates all that import from it."""
    global _fresh_at
    since, _fresh_at = _fresh_at, time.time()
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    own = {name: file for name, file in files.items() if isinstance(file, str) and _is_the_users(name, file)}
    if any(_was_edited(file, since) for file in own.values()):
        for name in own:
            del sys.modules[name]


def _is_the_users(name: str, file: str) -> bool:
    if name.partition(".")[0] in ("stepcheck", "__main__", "__mp_main__"):
        return False
    return file.endswith(".py") and not file.startswith(_LIBRARIES) and "-packages" not in file


def _was_edited(file: str, since: float) -> bool:
    with suppress(OSError):
        return Path(file).stat().st_ctime > since
    return True
