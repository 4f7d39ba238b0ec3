"""Builds the C kernels: each folder of dataflow/kernels/c becomes dataflow.kernels._<folder>."""

import os
from pathlib import Path

from setuptools import Extension, find_packages, setup

SOURCES = Path("dataflow/kernels/c")
LIBRARIES = {"jpeg": ["jpeg"]}
# Contraction into fused multiply-adds would make results depend on the processor.
FLAGS = ["-O3", "-std=gnu11", "-ffp-contract=off", "-fvisibility=hidden", "-Wall", "-Wextra"]


def extension(folder):
    return Extension(
        f"dataflow.kernels._{folder.name}",
        sources=sorted(map(str, folder.glob("*.c"))),
        depends=sorted(map(str, [*folder.glob("*.h"), *SOURCES.glob("common/*.h")])),
        include_dirs=[str(SOURCES / "common")],
        libraries=LIBRARIES.get(folder.name, []),
        extra_compile_args=FLAGS,
        optional=True,
    )


only = os.environ.get("DATAFLOW_BUILD_ONLY")
folders = sorted(path.parent for path in SOURCES.glob("*/binding.c"))
setup(
    packages=find_packages(include=["dataflow*"]),
    package_dir={"dataflow.ops": "ops", "dataflow.optim": "optim"},
    ext_modules=[extension(folder) for folder in folders if only in (None, folder.name)],
)
