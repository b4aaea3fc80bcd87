"""The GPU's arrays of libraries other than PyTorch, such as CuPy."""

from typing import Any

_CUDA, _CUDA_MANAGED = 2, 13
_DEFAULT_STREAM = 1


def export_from_gpu(array: Any) -> tuple[object, int | None, bool] | None:
    """A capsule, the array's stream and whether it is read-only; or None if it is not on a GPU.

    DLPack does not tell an array's stream, but the CUDA array interface may. If it does not, the
    array is ready on the default stream.
    """
    where = getattr(array, "__dlpack_device__", None)
    if where is None or where()[0] not in (_CUDA, _CUDA_MANAGED):
        return None
    interface = getattr(array, "__cuda_array_interface__", {})
    stream = interface.get("stream")
    try:
        capsule = array.__dlpack__(stream=stream or _DEFAULT_STREAM, max_version=(1, 0))
    except TypeError:  # As the standard tells a consumer to do, for libraries before its version 1.
        capsule = array.__dlpack__(stream=stream or _DEFAULT_STREAM)
    is_read_only = bool(interface) and bool(interface["data"][1])
    return capsule, 0 if stream == _DEFAULT_STREAM else stream, is_read_only
