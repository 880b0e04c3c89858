"""The Spack recipe. spack_repo/moebench is a repository that links to it."""

import os
import sys
from pathlib import Path

from spack.package import (
    Executable,
    LibraryList,
    SkipTest,
    conflicts,
    depends_on,
    find_libraries,
    variant,
    version,
)

try:
    from spack_repo.builtin.build_systems.cmake import CMakePackage
    from spack_repo.builtin.build_systems.cuda import CudaPackage
except ImportError:  # before Spack 1.0
    from spack.package import CMakePackage, CudaPackage


class Moebench(CMakePackage, CudaPackage):
    """Checked Mixture-of-Experts, collective and peer-to-peer cluster benchmarks.

    With +mpi it also installs the library that they time, as the CMake package moebench.
    The source is cloned from $MOEBENCH_GIT_URL, or else from the checkout that holds this recipe.
    """

    git = os.environ.get("MOEBENCH_GIT_URL") or f"file://{Path(__file__).resolve().parent}"

    version("main", branch="main")
    version("head")  # whatever a plain clone checks out

    variant("mpi", default=sys.platform != "darwin", description="Build moebench, for clusters")
    variant("metal", default=True, description="Build moebench-metal (CPU only, except on a Mac)")
    variant("onednn", default=True, when="+mpi", description="Run `layer`'s experts on CPUs")

    conflicts("~mpi ~metal", msg="that leaves no program to build")
    conflicts("+mpi", when="platform=darwin", msg="only moebench-metal runs on macOS")
    conflicts("+cuda", when="~mpi", msg="the CUDA back ends are part of the MPI program")
    conflicts("cuda_arch=none", when="+cuda", msg="name the GPUs, as in cuda_arch=80,89,90,100")
    conflicts("%gcc@:10", msg="moebench is written in C++20")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("googletest", type="test")

    depends_on("cli11@2:")
    depends_on("fmt@9:")
    depends_on("hdf5@1.10:")
    depends_on("hdf5 ~mpi", when="~mpi")
    depends_on("highway@1:")
    depends_on("icu4c")
    depends_on("nlohmann-json@3.9:")

    depends_on("mpi@3:", when="+mpi")
    depends_on("hwloc@2.1:", when="+mpi")
    depends_on("pugixml", when="+mpi")
    depends_on("onednn@2.6: cpu_runtime=omp", when="+onednn")
    # Kokkos runs the host kernels alone; the GPU's are plain CUDA.
    depends_on("kokkos@3.4: ~cuda ~rocm ~sycl", when="+mpi")
    # Not in the line above, which would then rule out the versions that lack this variant.
    conflicts("^kokkos +openmptarget", msg="moebench needs a Kokkos for the host alone")

    depends_on("cuda@12:", when="+cuda")
    depends_on("nccl@2.17:", when="+cuda")
    for arch in CudaPackage.cuda_arch_values:
        depends_on(f"nccl cuda_arch={arch}", when=f"+cuda cuda_arch={arch}")

    @property
    def libs(self) -> LibraryList:
        return find_libraries("libmoebench_comm", root=self.prefix, recursive=True)

    def cmake_args(self) -> "list[str]":
        spec = self.spec
        args = [
            self.define_from_variant("MOEBENCH_MPI", "mpi"),
            self.define_from_variant("MOEBENCH_METAL", "metal"),
            self.define("MOEBENCH_TESTS", self.run_tests),
        ]
        if spec.satisfies("+mpi"):
            args += [
                self.define("MPI_CXX_COMPILER", spec["mpi"].mpicxx),
                self.define_from_variant("MOEBENCH_CUDA", "cuda"),
                self.define_from_variant("MOEBENCH_ONEDNN", "onednn"),
            ]
        if spec.satisfies("+cuda"):
            args += [
                self.define("CMAKE_CUDA_COMPILER", spec["cuda"].prefix.bin.nvcc),
                self.define("CMAKE_CUDA_ARCHITECTURES", spec.variants["cuda_arch"].value),
                self.define("NCCL_ROOT", spec["nccl"].prefix),
            ]
        return args

    def run_installed(self, program: str, needs: str, arguments: str) -> None:
        """Runs a program, which checks its own results and fails if one is wrong."""
        if not self.spec.satisfies(needs):
            raise SkipTest(f"{program} needs {needs}")
        Executable(self.prefix.bin.join(program))(*arguments.split())

    def test_moe(self) -> None:
        """dispatch and combine tokens on one rank"""
        self.run_installed(
            "moebench", "+mpi", "moe --model olmoe --tokens 8 --backend mpi,shm --out moe"
        )

    def test_primitives(self) -> None:
        """time the series primitives on one thread"""
        self.run_installed("moebench-metal", "+metal", "--shape 4x1024 --backend cpu1 --out series")
