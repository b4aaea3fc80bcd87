import os

from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage

from spack.package import *

CHECKOUT = os.path.abspath(os.path.join(os.path.dirname(__file__), *[os.pardir] * 5))


class Ropewalk(CMakePackage, CudaPackage):
    """RoPE, paged KV-cache writes and MLA concats at memory speed, on Kokkos."""

    git = f"file://{CHECKOUT}"
    license("Apache-2.0")
    test_requires_compiler = True

    version("main", branch="main")

    variant("openmp", default=False, description="Run on CPU threads with OpenMP")
    variant("shared", default=True, description="Build a shared library")
    variant("tests", default=False, description="Build the tests")
    variant("perf", default=False, description="Build and install ropewalk_perf")
    variant("examples", default=False, description="Build the examples")

    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("rapidjson@1.1:", type="build")
    depends_on("kokkos@4.3: +serial +pic cxxstd=20")
    depends_on("kokkos +wrapper", when="+cuda")
    depends_on("kokkos +cuda_lambda", when="+cuda ^kokkos@:4")
    depends_on("googletest@1.12: +gmock", when="+tests")
    depends_on("nlohmann-json@3.8:", when="+tests", type="build")
    depends_on("nlohmann-json@3.8:", when="+perf", type="build")
    depends_on("benchmark ~performance_counters", when="+perf")
    depends_on("cli11@2:", when="+perf", type="build")

    for setting in ("+cuda", "~cuda", "+openmp", "~openmp", "+shared", "~shared"):
        depends_on(f"kokkos {setting}", when=setting)
        for user in ("+perf", "+examples"):
            depends_on(f"kokkos-kernels {setting}", when=f"{user} {setting}")
    for user in ("+perf", "+examples"):
        depends_on("kokkos-kernels scalars=float layouts=right", when=user)
        depends_on("kokkos-kernels +cublas", when=f"{user} +cuda")
    for arch in CudaPackage.cuda_arch_values:
        depends_on(f"kokkos cuda_arch={arch}", when=f"+cuda cuda_arch={arch}")
        for user in ("+perf", "+examples"):
            depends_on(f"kokkos-kernels cuda_arch={arch}", when=f"{user} +cuda cuda_arch={arch}")

    conflicts("cuda_arch=none", when="+cuda", msg="Name the GPU, for example cuda_arch=90")
    conflicts("^cuda@:11", when="+cuda", msg="C++20 needs CUDA 12")
    conflicts("^kokkos@:4.7.00", when="+cuda ^cuda@13:", msg="CUDA 13 needs Kokkos 4.7.01")
    conflicts("^cuda@:12.1", when="+cuda ^kokkos@5:", msg="Kokkos 5 needs CUDA 12.2")
    conflicts("%gcc@:11", msg="ropewalk needs GCC 12")

    def compiler_args(self) -> list[str]:
        # An external Kokkos has no wrapper package, and calls nvcc through its own launcher.
        if not self.spec.satisfies("+cuda ^kokkos-nvcc-wrapper"):
            return []
        return [self.define("CMAKE_CXX_COMPILER", self.spec["kokkos"].package.kokkos_cxx)]

    def cmake_args(self) -> list[str]:
        return [
            *self.compiler_args(),
            self.define_from_variant("BUILD_SHARED_LIBS", "shared"),
            self.define_from_variant("ROPEWALK_ENABLE_TESTS", "tests"),
            self.define_from_variant("ROPEWALK_ENABLE_PERF", "perf"),
            self.define_from_variant("ROPEWALK_ENABLE_EXAMPLES", "examples"),
        ]

    @run_after("install")
    def keep_examples(self) -> None:
        cache_extra_test_sources(self, ["examples"])

    def test_example(self) -> None:
        """Build an example against the install, and run it."""
        source = join_path(self.test_suite.current_test_cache_dir, "examples")
        cmake = self.spec["cmake"].command
        with working_dir("build", create=True):
            cmake(
                "-S",
                source,
                "-B",
                ".",
                self.define("ropewalk_ROOT", self.prefix),
                *self.compiler_args(),
            )
            cmake("--build", ".", "--target", "ropewalk_tour")
            Executable("./ropewalk_tour")(join_path(source, "config.json"))
