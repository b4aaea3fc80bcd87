"""Arrays on a GPU that are not PyTorch's."""

import numpy as np
import pytest
import ropewalk as rw
import torch
from expected import rotated, table
from ropewalk._dlpack import export_from_gpu
from torch.testing import assert_close

ROPE = rw.Rope(rw.make_frequencies(32))


class Foreign:
    """Has a tensor's memory, and a current stream of its own, which it may tell."""

    def __init__(self, tensor, stream, tells_stream=True, is_read_only=False):
        self.tensor, self.stream = tensor, stream
        self.shape, self.dtype = tensor.shape, tensor.dtype
        if tells_stream:
            data = (tensor.data_ptr(), is_read_only)
            self.__cuda_array_interface__ = {"stream": stream.cuda_stream or 1, "data": data}

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, **options):
        with torch.cuda.stream(self.stream):
            return self.tensor.__dlpack__(**options)


@pytest.mark.parametrize("tells_stream", [True, False])
@pytest.mark.parametrize("positions_are", ["a tensor", "on its stream", "on another"])
def test_a_call_is_in_order_on_the_stream_of_each_array(gpu, tells_stream, positions_are):
    q, ids, result = torch.zeros(2, 1, 32), torch.tensor([0, 0]), torch.zeros(2, 1, 32)
    of_q = torch.cuda.Stream()
    of_ids = {"a tensor": torch.cuda.current_stream(), "on its stream": of_q}.get(positions_are)
    of_ids = of_ids or torch.cuda.Stream()
    positions = ids if positions_are == "a tensor" else Foreign(ids, of_ids, tells_stream)
    for slow in (of_q, of_q, of_ids):  # The first turn loads the kernels, which waits.
        q.zero_()
        ids.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(slow):
            torch.cuda._sleep(50_000_000)
        with torch.cuda.stream(of_ids):
            ids.fill_(2)
        with torch.cuda.stream(of_q):
            q.fill_(1)
        ROPE.apply(positions, Foreign(q, of_q, tells_stream))
        with torch.cuda.stream(of_q):
            result.copy_(q)
        torch.cuda.synchronize()
        assert_close(result, rotated(torch.ones_like(q), table(3, 32)[ids]))


def test_a_read_only_array_is_not_written(gpu):
    q = Foreign(torch.ones(1, 1, 32), torch.cuda.current_stream(), is_read_only=True)
    with pytest.raises(rw.Error, match="q is read-only"):
        ROPE.apply(torch.tensor([1]), q)


@pytest.mark.parametrize("has_a_tensor", [False, True])
def test_cupys_arrays_can_be_strided_and_captured(gpu, has_a_tensor):
    cupy = pytest.importorskip("cupy")
    rw.warm_up()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        whole = cupy.ones((2, 1, 64), "float32")
        positions = (torch.tensor if has_a_tensor else cupy.array)([1, 2])
        stream.begin_capture()
        ROPE.apply(positions, whole[:, :, ::2])
        graph = stream.end_capture()
        graph.launch(stream)
        ROPE.apply(positions, whole[:, :, ::2])
        found = torch.tensor(whole.get())
    assert_close(found[..., ::2], rotated(torch.ones(2, 1, 32), table(5, 32)[[2, 4]]))
    assert (found[..., 1::2] == 1).all()


@pytest.mark.parametrize(("told", "asked", "used"), [(None, 1, None), (1, 1, 0), (77, 77, 77)])
def test_a_library_before_dlpack_1_is_asked_for_its_own_stream(told, asked, used):
    class Old:
        def __init__(self):
            self.__cuda_array_interface__ = {"stream": told, "data": (8, False)}

        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, stream=None):
            return stream

    assert export_from_gpu(Old()) == (asked, used, False)
    assert export_from_gpu(np.ones(1)) is None
