"""Configures the project against stand-ins for what clusters' modules provide."""

from __future__ import annotations

import argparse
import json
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

parser = argparse.ArgumentParser(description=__doc__)
for option in ("--cmake", "--mpicxx", "--hdf5-includes", "--kokkos"):
    parser.add_argument(option, required=True)
found, test_arguments = parser.parse_known_args()


class Dependencies(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name: str, text: str) -> Path:
        """Returns the file's folder."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path.parent

    def configure(self, *options: str) -> tuple[int, str]:
        """The exit status, and the errors without CMake's line breaks."""
        command = [found.cmake, "-S", str(ROOT), "-B", str(self.folder / "build"), *options]
        command += [f"-DMPI_CXX_COMPILER={found.mpicxx}", "-DMOEBENCH_CUDA=OFF"]
        command += ["-DMOEBENCH_TESTS=OFF", "-DMOEBENCH_UNITY=OFF"]
        command += ["-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON"]
        result = subprocess.run(command, capture_output=True, text=True)
        return result.returncode, " ".join(result.stderr.split())

    def test_a_kokkos_for_a_gpu_is_refused_with_advice_that_works(self) -> None:
        for device in ("CUDA", "HIP", "SYCL"):
            module = self.write(
                f"{device}/KokkosConfig.cmake", f"set(Kokkos_DEVICES OPENMP {device})"
            )
            status, errors = self.configure(f"-DKokkos_ROOT={module}")
            self.assertNotEqual(status, 0)
            self.assertRegex(errors, f"in {module} was built for {device},.*-DKokkos_ROOT=")
        status, errors = self.configure(f"-DKokkos_ROOT={found.kokkos}")
        self.assertEqual(status, 0, errors)

    def test_a_parallel_hdf5_gets_mpi_even_without_the_mpi_program(self) -> None:
        # The real headers, behind one that does what a parallel build's does.
        header = "#include <mpi.h>\n#include_next <hdf5.h>\n#define H5_HAVE_PARALLEL 1\n"
        module = self.write("hdf5/hdf5.h", header)
        version = "set(PACKAGE_VERSION 1.14.0)\nset(PACKAGE_VERSION_COMPATIBLE TRUE)"
        self.write("hdf5/hdf5-config-version.cmake", version)
        self.write(
            "hdf5/hdf5-config.cmake",
            f"""set(HDF5_ENABLE_PARALLEL ON)
            set(HDF5_INCLUDE_DIR "{module};{found.hdf5_includes}")
            add_library(hdf5-shared SHARED IMPORTED)
            set_property(TARGET hdf5-shared PROPERTY IMPORTED_LOCATION {module}/libhdf5.so)""",
        )
        options = (f"-DHDF5_DIR={module}", "-DMOEBENCH_MPI=OFF")
        _, errors = self.configure(*options, "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON")
        self.assertIn("MPI (which this parallel HDF5 needs)", errors)

        status, errors = self.configure(*options, "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=OFF")
        self.assertEqual(status, 0, errors)
        commands = json.loads((self.folder / "build/compile_commands.json").read_text())
        (entry,) = (one for one in commands if one["file"].endswith("hdf5_tables.cpp"))
        self.assertIn(str(module), entry["command"])
        words = [*shlex.split(entry["command"]), "-fsyntax-only"]
        subprocess.run(words, cwd=entry["directory"], check=True)


if __name__ == "__main__":
    unittest.main(argv=[__file__, *test_arguments], verbosity=2)
