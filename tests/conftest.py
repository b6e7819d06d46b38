import os
import signal

# Two devices, so that sharding is exercised on any machine.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

import hypothesis
import jax
import pytest

# Compiling is most of the suite's time. Set XLA_FLAGS, even to nothing, to test the
# code that XLA makes by default.
quick_compiling = [
    "--xla_backend_optimization_level=1",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_disable_hlo_passes=cpu-parallel-task-assigner",
]
if jax.__version_info__ < (0, 11):
    quick_compiling.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(quick_compiling))

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

# A shell's background jobs start with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def reuse_compiled_programs(tmp_path_factory):
    """Each worker has its own folder, since JAX does not write to it atomically."""
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("xla")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture(autouse=True, scope="module")
def free_compiled_programs():
    """All of the suite's programs together approach Linux's limit on memory maps."""
    yield
    jax.clear_caches()


@pytest.fixture
def compilations():
    """Grows by one for each program that is compiled, or read from the disk."""
    seen = []

    def listen(event, *_, **__):
        if event.endswith("/backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
