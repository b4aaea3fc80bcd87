"""What the rows need to know of the device."""

from dataclasses import dataclass
from pathlib import Path

import torch


@dataclass(frozen=True)
class Machine:
    device: torch.device
    name: str
    cache_bytes: int  # Of the last cache.
    room: int  # The most bytes that one call may use.

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    def still_works(self) -> bool:
        """After a kernel faults or a capture breaks, CUDA is lost to the whole process."""
        try:
            torch.rand(1, device=self.device).item()
        except RuntimeError:
            return False
        return True


def describe(device: torch.device) -> Machine:
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        return Machine(device, card.name, card.L2_cache_size, card.total_memory // 6)
    level3 = Path("/sys/devices/system/cpu/cpu0/cache/index3/size")
    cache = int(level3.read_text().strip("K\n")) << 10 if level3.exists() else 32 << 20
    name = f"{torch.get_num_threads()} CPU thread(s), {torch.backends.cpu.get_cpu_capability()}"
    return Machine(device, name, cache, 1 << 30)
