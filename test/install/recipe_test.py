"""Configures the project with the CMake arguments that package.py gives for each variant."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from fake_spack import Prefix, Spec, load_recipe

ROOT = Path(__file__).resolve().parents[2]
RECIPE = ROOT / "spack_repo/moebench/packages/moebench/package.py"
MPI_APP = "apps/moebench/main.cpp"
METAL_APP = "apps/moebench-metal/main.cpp"
ONEDNN_MODULE = "lib/bench/layer/products/onednn.cpp"
CUDA_KERNEL = "kernels/cuda/reduce.cu"

parser = argparse.ArgumentParser(description=__doc__)
for option in ("--cmake", "--built", "--mpicxx", "--nvcc", "--nccl", "--onednn"):
    parser.add_argument(option, default="")
found, test_arguments = parser.parse_known_args()


def make_spec(
    *, mpi: bool, metal: bool, onednn: bool = False, cuda_arch: tuple[str, ...] = ()
) -> Spec:
    return Spec(
        {
            "mpi": mpi,
            "metal": metal,
            "onednn": onednn and bool(found.onednn),
            "cuda": bool(cuda_arch),
            "cuda_arch": cuda_arch,
        },
        mpi=SimpleNamespace(mpicxx=found.mpicxx),
        cuda=SimpleNamespace(prefix=Prefix(Path(found.nvcc).parent.parent)),
        nccl=SimpleNamespace(prefix=Prefix(found.nccl)),
    )


class Recipe(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(scratch.name)

    def configure(self, spec: Spec) -> dict[str, str]:
        """The compiler's command line for each source file."""
        if spec.satisfies("+mpi") and not found.mpicxx:
            self.skipTest("this build has no MPI")
        arguments = load_recipe(RECIPE, 1)(spec).cmake_args()
        command = [found.cmake, "-S", str(ROOT), "-B", ".", "-DMOEBENCH_UNITY=OFF", *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertNotIn("not used by the project", result.stderr)
        self.assertNotIn("GTest_DIR", Path("CMakeCache.txt").read_text())
        return {
            os.path.relpath(entry["file"], ROOT): entry["command"]
            for entry in json.loads(Path("compile_commands.json").read_text())
        }

    def test_default_variants(self) -> None:
        sources = self.configure(make_spec(mpi=True, metal=True, onednn=True))
        self.assertEqual(ONEDNN_MODULE in sources, bool(found.onednn))
        self.assertIn(MPI_APP, sources)
        self.assertIn(METAL_APP, sources)
        self.assertNotIn(CUDA_KERNEL, sources)

    def test_without_mpi(self) -> None:
        sources = self.configure(make_spec(mpi=False, metal=True))
        self.assertIn(METAL_APP, sources)
        self.assertNotIn(MPI_APP, sources)
        cache = Path("CMakeCache.txt").read_text()
        for unwanted in ("MPI_CXX", "Kokkos_DIR", "hwloc_", "pugixml_DIR", "CMAKE_CUDA"):
            self.assertNotIn(unwanted, cache)

    def test_without_metal(self) -> None:
        sources = self.configure(make_spec(mpi=True, metal=False))
        self.assertIn(MPI_APP, sources)
        self.assertNotIn(METAL_APP, sources)
        self.assertNotIn(ONEDNN_MODULE, sources)

    @unittest.skipUnless(found.nvcc, "this build has no CUDA")
    def test_cuda_architectures(self) -> None:
        sources = self.configure(make_spec(mpi=True, metal=True, cuda_arch=("86", "89")))
        self.assertRegex(sources[CUDA_KERNEL], "sm_86.*sm_89")
        self.assertNotIn("sm_90", sources[CUDA_KERNEL])

    def test_both_versions_of_spack_load_it(self) -> None:
        self.assertTrue(RECIPE.samefile(ROOT / "package.py"))
        for major_version in (0, 1):
            recipe = load_recipe(RECIPE, major_version)
            self.assertEqual(
                recipe.declared_variants, {"cuda", "cuda_arch", "metal", "mpi", "onednn"}
            )

    def test_the_source_is_this_checkout_unless_one_is_named(self) -> None:
        with mock.patch.dict(os.environ, MOEBENCH_GIT_URL=""):
            self.assertEqual(load_recipe(RECIPE, 1).git, f"file://{ROOT}")
        with mock.patch.dict(os.environ, MOEBENCH_GIT_URL="file:///elsewhere"):
            self.assertEqual(load_recipe(RECIPE, 1).git, "file:///elsewhere")

    def test_the_stand_alone_tests_pass_on_this_build(self) -> None:
        has_metal = Path(found.built, "bin/moebench-metal").exists()
        spec = make_spec(mpi=bool(found.mpicxx), metal=has_metal)
        package = load_recipe(RECIPE, 1)(spec, found.built)
        for test, run in ((package.test_moe, "moe"), (package.test_primitives, "series")):
            with self.subTest(run):
                test()
                self.assertIn(",ok,", Path(run, "summary.csv").read_text())


if __name__ == "__main__":
    unittest.main(argv=[__file__, *test_arguments], verbosity=2)
