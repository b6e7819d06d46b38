"""The JAX settings of the command line, made before JAX is imported."""

import contextlib
import os
import re
import sys
from pathlib import Path

import platformdirs

_DAMAGED = re.compile(
    r"Error reading persistent compilation cache entry for '([\w.-]+)'"
)


def configure() -> None:
    """Uses every core and keeps compiled programs, unless the user says not to."""
    if "jax" in sys.modules:
        return
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    if "xla_force_host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(cores or 1))
    # JAX would warn at each compilation about a folder that it cannot write.
    with contextlib.suppress(OSError):
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            cache = platformdirs.user_cache_path("jaxmdp", appauthor=False)
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def drop_damaged_entry(warning: str) -> bool:
    """Whether `warning` was about a compiled program that has now been removed.

    JAX never overwrites an entry, and names only its function. It compiles next, and
    then stores the program anew.
    """
    folder, match = os.environ.get("JAX_COMPILATION_CACHE_DIR"), _DAMAGED.match(warning)
    if not (folder and match):
        return False
    try:
        entries = list(Path(folder).glob(f"{match[1]}*-cache"))
        for entry in entries:
            if match[1] in (entry.name.rsplit("-", n)[0] for n in (1, 2)):
                entry.unlink(missing_ok=True)
    except OSError:
        return False
    return bool(entries)
