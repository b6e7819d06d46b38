"""The JAX settings of the command line, made before JAX is imported."""

import contextlib
import os
import sys

import platformdirs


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
