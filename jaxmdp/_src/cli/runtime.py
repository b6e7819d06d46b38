"""The JAX settings of the command line, made before JAX is imported."""

import os
import sys
from pathlib import Path


def configure() -> None:
    """Uses every core and keeps compiled programs, unless the user has said otherwise."""
    if "jax" in sys.modules:
        return
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    if "xla_force_host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(cores or 1))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache / "jaxmdp"))
