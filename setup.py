"""Builds the C kernels: each folder of dataflow/kernels/c becomes dataflow.kernels._<folder>.

A kernel that cannot be built is left out, unless DATAFLOW_REQUIRE_KERNELS=1. DATAFLOW_BUILD_ONLY
names the one folder to build. scripts/building chooses the compiler.
"""

import os
import sys
from pathlib import Path

from setuptools import Extension, find_packages, setup

sys.path.insert(0, "scripts")
from building.commands import BuildKernels, TagWheel

SOURCES = Path("dataflow/kernels/c")
MAPPED = ["ops", "optim"]  # Top-level folders that are installed inside the package.
# Contraction into fused multiply-adds would make results depend on the processor.
FLAGS = ["-O3", "-std=gnu11", "-ffp-contract=off", "-fvisibility=hidden", "-Wall", "-Wextra"]


def extension(folder):
    return Extension(
        f"dataflow.kernels._{folder.name}",
        sources=sorted(map(str, folder.glob("*.c"))),
        depends=sorted(map(str, [*folder.glob("*.h"), *SOURCES.glob("common/*.h")])),
        include_dirs=[str(SOURCES / "common")],
        extra_compile_args=FLAGS,
        libraries=[] if os.name == "nt" else ["m"],
        optional=os.environ.get("DATAFLOW_REQUIRE_KERNELS") != "1",
    )


def packages():
    """Found without the links dataflow/ops and dataflow/optim, which an sdist does not hold."""
    inside = find_packages(include=["dataflow*"], exclude=[f"dataflow.{name}*" for name in MAPPED])
    mapped = find_packages(include=[f"{name}*" for name in MAPPED])
    return inside + [f"dataflow.{name}" for name in mapped]


only = os.environ.get("DATAFLOW_BUILD_ONLY")
folders = sorted(path.parent for path in SOURCES.glob("*/binding.c"))
setup(
    packages=packages(),
    package_dir={f"dataflow.{name}": name for name in MAPPED},
    package_data={"": ["py.typed", "*.pyi"]},
    include_package_data=False,
    ext_modules=[extension(folder) for folder in folders if only in (None, folder.name)],
    cmdclass={"build_ext": BuildKernels, "bdist_wheel": TagWheel},
)
