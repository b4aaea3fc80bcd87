from typing import List

from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage
from spack_repo.builtin.build_systems.rocm import ROCmPackage

from spack.package import *


class Ropewalk(CMakePackage, CudaPackage, ROCmPackage):
    """RoPE, paged KV-cache writes and MLA concats at memory speed, on Kokkos.

    ropewalk has no public URL. To fetch a version, name your clone in packages.yaml, as
    packages:ropewalk:package_attributes:git. `spack develop` and `spack dev-build` need none."""

    # Spack's error shows this URL, which then says what is missing.
    git = "file:///SET/packages:ropewalk:package_attributes:git/TO/YOUR/CLONE"

    license("Apache-2.0")

    test_requires_compiler = True

    version("main", branch="main")
    version("2.0.0", commit="0ca0a762a422a97b91b7e421f168b97428fba2d3")
    version("1.1.0", commit="d8a0673a7c435a4fe65e53b93c72dd1efa15ce34")
    version("1.0.0", commit="b7417b897f252ce263d8dc588c3c7abd728916a5")

    variant("sycl", default=False, description="Run on an Intel GPU with SYCL")
    variant("openmp", default=False, description="Run on CPU threads with OpenMP")
    variant("threads", default=False, description="Run on CPU threads without OpenMP")
    variant("python", default=False, description="Install the Python package")
    variant("shared", default=True, description="Build a shared library")
    variant("tests", default=False, description="Build the tests")
    variant("perf", default=False, description="Build and install ropewalk_perf")
    variant("examples", default=False, description="Build the examples")
    variant("kernels", default=True, description="Give +perf and +examples Kokkos Kernels")

    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("rapidjson@1.1:", type="build")
    depends_on("kokkos@4.3:")
    depends_on("kokkos +serial +pic cxxstd=20", when="@:1")
    depends_on("kokkos +shared", when="+shared")
    depends_on("kokkos +wrapper", when="+cuda")
    depends_on("googletest@1.12: +gmock", when="+tests")
    for user in ("+tests", "+perf", "+examples"):
        depends_on("nlohmann-json@3.8:", when=user, type="build")
    depends_on("benchmark ~performance_counters", when="+perf")
    depends_on("cli11@2:", when="+perf", type="build")

    with when("+python"):
        extends("python")
        depends_on("python@3.10:", type=("build", "link", "run"))
        depends_on("py-numpy", type="run")
        depends_on("py-nanobind@2.5:", type="build")
        depends_on("dlpack@1.2:", type="build")
        depends_on("cmake@3.24:", type="build")
        conflicts("^kokkos ~pic ~shared", msg="A Python module needs a Kokkos with +pic or +shared")

    for option in ("cuda", "rocm", "sycl", "openmp", "threads"):
        for setting in (f"+{option}", f"~{option}"):
            depends_on(f"kokkos {setting}", when=setting)
    for arch in CudaPackage.cuda_arch_values:
        depends_on(f"kokkos cuda_arch={arch}", when=f"+cuda cuda_arch={arch}")
    for arch in ROCmPackage.amdgpu_targets:
        depends_on(f"kokkos amdgpu_target={arch}", when=f"+rocm amdgpu_target={arch}")

    # Kokkos Kernels has no variants for ROCm and SYCL, and follows its Kokkos there.
    for user in ("+kernels +perf", "+kernels +examples"):
        depends_on("kokkos-kernels scalars=float layouts=right", when=user)
        for setting in ("+shared", "~shared"):
            depends_on(f"kokkos-kernels {setting}", when=f"{user} ^kokkos {setting}")
        depends_on("kokkos-kernels +cublas", when=f"{user} +cuda")
        depends_on("kokkos-kernels %cxx=oneapi", when=f"{user} +sycl")
        for option in ("cuda", "openmp", "threads"):
            for setting in (f"+{option}", f"~{option}"):
                depends_on(f"kokkos-kernels {setting}", when=f"{user} {setting}")
        for arch in CudaPackage.cuda_arch_values:
            depends_on(f"kokkos-kernels cuda_arch={arch}", when=f"{user} +cuda cuda_arch={arch}")

    for pair in ("+cuda +rocm", "+cuda +sycl", "+rocm +sycl"):
        conflicts(pair, msg="Kokkos takes one GPU backend")
    conflicts("+openmp +threads", msg="Kokkos takes one backend for CPU threads")
    for backend in ("+rocm", "+sycl"):
        conflicts(backend, when="@1.0.0", msg="Release 1.0.0 runs on CUDA and CPUs only")
        conflicts(backend, when="+python", msg="The Python package runs on CUDA and CPUs only")
    conflicts("+python", when="@1.0.0", msg="Install release 1.0.0's Python package with pip")
    with when("+sycl"):
        requires("%cxx=oneapi", msg="SYCL needs Intel's oneAPI compiler")
        depends_on("kokkos %cxx=oneapi")
    conflicts("cuda_arch=none", when="+cuda", msg="Name the GPU, for example cuda_arch=90")
    for arch in CudaPackage.cuda_arch_values:
        if not 70 <= int(arch.rstrip("af")) <= 121:
            conflicts(f"cuda_arch={arch}", when="+cuda", msg="ropewalk needs sm_70 to sm_121")
    conflicts("^kokkos@:4 ~cuda_lambda", when="+cuda", msg="ropewalk needs lambdas in kernels")
    conflicts("^cuda@:12.1", when="+cuda", msg="ropewalk needs CUDA 12.2")
    conflicts("^cuda@:12.3", when="+cuda +tests", msg="The tests need CUDA 12.4")
    conflicts("^cuda@:12.7", when="@:1 +cuda", msg="Releases before 2.0 need CUDA 12.8")
    conflicts("^kokkos@:4.7.00", when="+cuda ^cuda@13:", msg="CUDA 13 needs Kokkos 4.7.01")
    for option in ("cmake_lang", "cuda_uvm", "hpx", "openmptarget"):
        conflicts(f"^kokkos +{option}", msg=f"ropewalk does not support a Kokkos with +{option}")
    for backend in ("cuda", "hip", "sycl"):
        conflicts(
            f"^kokkos +{backend}_relocatable_device_code",
            msg="ropewalk does not support relocatable device code",
        )
    conflicts("%clang@:13", msg="ropewalk needs Clang 14")
    conflicts("%gcc@:11", msg="ropewalk needs GCC 12")

    def device_compiler(self) -> str:
        if self.spec.satisfies("+rocm"):
            return self.spec["hip"].hipcc
        # An external Kokkos has no wrapper package, and calls nvcc through its own launcher.
        if self.spec.satisfies("+cuda ^kokkos-nvcc-wrapper"):
            return self.spec["kokkos"].package.kokkos_cxx
        return ""

    def compiler_args(self) -> List[str]:
        compiler = self.device_compiler()
        return [self.define("CMAKE_CXX_COMPILER", compiler)] if compiler else []

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        # For `./run`, which calls CMake itself under `spack build-env`.
        if self.device_compiler():
            env.set("CXX", self.device_compiler())

    def cmake_args(self) -> List[str]:
        return [
            *self.compiler_args(),
            self.define_from_variant("BUILD_SHARED_LIBS", "shared"),
            self.define_from_variant("ROPEWALK_ENABLE_TESTS", "tests"),
            self.define_from_variant("ROPEWALK_ENABLE_PERF", "perf"),
            self.define_from_variant("ROPEWALK_ENABLE_EXAMPLES", "examples"),
            self.define_from_variant("ROPEWALK_ENABLE_PYTHON", "python"),
        ]

    @run_after("install", when="+python")
    def install_python_package(self) -> None:
        source = join_path(self.stage.source_path, "src", "python", "ropewalk")
        install_tree(source, join_path(python_platlib, "ropewalk"))
        cmake = self.spec["cmake"].command
        cmake("--install", self.build_directory, "--component=python", "--prefix", python_platlib)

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

    def test_python(self) -> None:
        """Import the Python package, and call its compiled part."""
        if self.spec.satisfies("~python"):
            raise SkipTest("This needs +python")
        python("-c", "import ropewalk; assert len(ropewalk.make_frequencies(64)) == 32")
