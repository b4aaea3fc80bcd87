"""What `./run` and `pip install` do about a GPU, on a made-up machine that builds nothing."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CUDA = "Kokkos_ROOT=/path/to/cuda/kokkos"

CMAKE = """
[[ $1 == -S ]] || exit 0
[[ -n $KOKKOS ]] || { echo "  ropewalk needs Kokkos."; exit 1; }
echo "-- ropewalk uses Kokkos 4.7.1 $KOKKOS"
mkdir -p "$4/perf"
ln -sf "$(command -v ctest)" "$4/perf/ropewalk_perf"
"""
RESULTS = 'echo "RESULTS of $KOKKOS in $BUILD_DIR: $*"; exit "${STATUS:-0}"'
SPACK = """
[[ $1 == -e ]] || { echo "spack $* $COMPILERS"; exit; }
if [[ $3 == install ]]; then echo "SPACK $(<"$2/spack.yaml")"; exit "${SPACK_STATUS:-0}"; fi
while [[ $1 != -- ]]; do shift; done
KOKKOS=CUDA exec "${@:2}"
"""
NVIDIA_SMI = 'if [[ $# == 0 ]]; then echo "| CUDA Version: 12.8 |"; else echo 9.0; echo 9.0; fi'


class Machine:
    def __init__(self, root: Path) -> None:
        self.root = root
        (root / "bin").mkdir()
        for name in ["awk", "bash", "cat", "dirname", "grep", "ln", "mkdir", "nproc", "sh", "sort"]:
            (root / "bin" / name).symlink_to(shutil.which(name) or name)
        for name, script in {"cmake": CMAKE, "ctest": RESULTS, "c++": "", "make": ""}.items():
            self.add_program(name, script)
        self.environment = {
            "PATH": str(root / "bin"),
            "ROPEWALK_SYSFS": str(root / "sys"),
            "BUILD_DIR": str(root / "build"),
            "KOKKOS": "SERIAL",
        }

    def write(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
        return path

    def add_program(self, name: str, script: str) -> None:
        self.write(f"bin/{name}", f"#!/usr/bin/env bash\n{script}").chmod(0o755)

    def add_card(self, description: str) -> None:
        slot, *numbers = description.split()
        for name, number in zip(["vendor", "class", "device"], numbers, strict=True):
            self.write(f"sys/bus/pci/devices/0000:{slot}/{name}", f"0x{number}")

    def run(self, *command: str, status: int = 0, **settings: str) -> str:
        result = subprocess.run(
            command,
            cwd=ROOT,
            env=self.environment | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        assert result.returncode == status, result.stdout
        return result.stdout


@pytest.fixture
def machine(tmp_path: Path) -> Machine:
    return Machine(tmp_path)


@pytest.fixture
def with_spack(machine: Machine) -> Machine:
    machine.add_program("nvidia-smi", NVIDIA_SMI)
    machine.add_program("spack", SPACK)
    return machine


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("17:00.0 10de 030200 2330", "NVIDIA"),
        ("17:00.0 1002 120000 74a1", "AMD"),
        ("17:00.0 1002 038000 7408", "AMD"),
        ("17:00.0 8086 038000 0bd5", "Intel +sycl ^kokkos intel_gpu_arch=intel_pvc"),
        ("17:00.0 8086 030000 56a0", "Intel +sycl ^kokkos intel_gpu_arch=intel_gen"),
        pytest.param("00:02.0 8086 030000 9a49", "", id="built-in graphics"),
        pytest.param("03:00.0 1a03 030000 2000", "", id="a server's console"),
        pytest.param("05:00.0 10de 068000 22a3", "", id="a switch"),
    ],
)
def test_a_card_is_found_on_the_bus(machine: Machine, card: str, expected: str) -> None:
    machine.add_program("nvidia-smi", "echo NVIDIA-SMI has failed; exit 9")
    machine.add_card("00:00.0 8086 060000 0b00")
    machine.add_card(card)
    assert machine.run("tools/find_gpu").strip() == expected


@pytest.mark.parametrize(("version", "target"), [(90010, "gfx90a"), (90402, "gfx942")])
def test_amds_driver_names_the_largest_gpu(machine: Machine, version: int, target: str) -> None:
    for node, (simds, number) in enumerate([(0, 0), (1216, version), (4, 100306)]):
        properties = f"simd_count {simds}\ngfx_target_version {number}"
        machine.write(f"sys/class/kfd/kfd/topology/nodes/{node}/properties", properties)
    assert machine.run("tools/find_gpu") == f"AMD +rocm amdgpu_target={target}\n"


@pytest.mark.parametrize("status", [0, 8])
@pytest.mark.parametrize("command", ["test", "bench"])
@pytest.mark.parametrize(
    ("vendor", "maker", "settings"),
    [("10de", "NVIDIA", CUDA), ("1002", "AMD", "CXX=hipcc"), ("8086", "Intel", "CXX=icpx")],
)
def test_run_says_so_before_and_after_the_results(
    machine: Machine, vendor: str, maker: str, settings: str, command: str, status: int
) -> None:
    machine.add_card(f"17:00.0 {vendor} 030000 0001")
    output = machine.run("./run", command, "-R", "a b", status=status, STATUS=str(status))
    for part, tense in zip(output.split("RESULTS"), ["is", "was"], strict=True):
        assert f"The {maker} GPU {tense} NOT used" in part
        assert settings in part
        assert f" ./run {command} -R a\\ b\n" in part


def test_run_is_quiet_without_a_gpu(machine: Machine) -> None:
    machine.add_program("spack", SPACK)
    assert len(machine.run("./run", "test").splitlines()) == len(["Kokkos", "RESULTS"])


@pytest.mark.parametrize(
    ("options", "kokkos"), [("", "CUDA"), ("--device cpu", "SERIAL"), ("--device=cpu", "SERIAL")]
)
def test_run_is_quiet_if_it_uses_what_was_asked(
    with_spack: Machine, options: str, kokkos: str
) -> None:
    output = with_spack.run("./run", "bench", *options.split(), KOKKOS=kokkos)
    assert f"RESULTS of {kokkos}" in output
    assert "GPU" not in output


@pytest.mark.parametrize("kokkos", ["SERIAL", pytest.param("", id="no Kokkos")])
def test_run_announces_spack_and_uses_its_kokkos(with_spack: Machine, kokkos: str) -> None:
    output = with_spack.run("./run", "bench", "--seed", "7", KOKKOS=kokkos)
    before, after = output.split("\nSPACK")
    assert "Spack will now install" in before
    assert "+cuda cuda_arch=90 ^cuda@:12.8" in after
    assert after.endswith(f"RESULTS of CUDA in {with_spack.root}/build/gpu: --seed 7\n")


@pytest.mark.parametrize(("compilers", "installs"), [("gcc", 1), ("intel-oneapi-compilers", 0)])
def test_run_gets_intels_compiler_if_spack_lacks_it(
    machine: Machine, compilers: str, installs: int
) -> None:
    machine.add_card("17:00.0 8086 038000 0bd5")
    machine.add_program("spack", SPACK)
    output = machine.run("./run", "test", COMPILERS=compilers)
    assert output.count("spack install intel-oneapi-compilers") == installs


def test_run_stays_on_the_cpu_if_spack_fails(with_spack: Machine) -> None:
    before, after = with_spack.run("./run", "test", SPACK_STATUS="1").split("RESULTS of SERIAL")
    assert "Spack failed" in before
    assert "was NOT used" in after


@pytest.mark.parametrize("name", ["NO_SPACK", "Kokkos_ROOT", "CMAKE_PREFIX_PATH", "CMAKE_ARGS"])
def test_run_keeps_the_users_choice(with_spack: Machine, name: str) -> None:
    with_spack.write("lib64/cmake/Kokkos/KokkosConfig.cmake", "")
    value = "-DKokkos_ROOT=." if name == "CMAKE_ARGS" else str(with_spack.root)
    output = with_spack.run("./run", "test", status=0, **{name: value})
    assert "\nSPACK" not in output
    assert "was NOT used" in output


def configure_for_pip(kokkos: str) -> list[str]:
    cmake = shutil.which("cmake") or "cmake"
    return [cmake, f"-DROPEWALK_KOKKOS=4.7.1 {kokkos}", "-P", f"{ROOT}/cmake/UnusedGpu.cmake"]


def test_pip_warns_only_of_a_gpu_that_the_package_cannot_use(machine: Machine) -> None:
    assert machine.run(*configure_for_pip("SERIAL")) == ""
    machine.add_card("17:00.0 1002 120000 74a1")
    assert "will NOT use the AMD GPU" in machine.run(*configure_for_pip("HIP"))
    machine.add_program("nvidia-smi", NVIDIA_SMI)
    assert f"{CUDA} pip install ." in machine.run(*configure_for_pip("SERIAL"))
    assert machine.run(*configure_for_pip("CUDA")) == ""


def test_the_warning_reaches_the_terminal_although_pip_hides_output(machine: Machine) -> None:
    machine.add_program("nvidia-smi", NVIDIA_SMI)
    screen, terminal = pty.openpty()
    # The first terminal that a session's leader opens becomes its /dev/tty.
    hidden = f'exec 3<>{os.ttyname(terminal)}; "$@" &>/dev/null; echo END >&3'
    machine.run("bash", "-c", hidden, "bash", *configure_for_pip("SERIAL"))
    shown = b""
    while b"END" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert f"{CUDA} pip install .".encode() in shown
