"""ONNX Runtime's RotaryEmbedding on the CPU, as one node for q and one for k.

It takes only contiguous tensors and never works in place. So it is given its own inputs and
outputs, which are made and bound before the clock starts.
"""

import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper
from torch import Tensor

from ..cases import Case
from ..inputs import Inputs, Tokens
from . import Call, Elsewhere, Forms, Unsupported, require_usual

_TYPES = {
    torch.float16: TensorProto.FLOAT16,
    torch.float32: TensorProto.FLOAT,
    torch.int64: TensorProto.INT64,
}


def _model(case: Case) -> onnx.ModelProto:
    def declared(name: str) -> onnx.ValueInfoProto:
        dtype = torch.int64 if name == "rows" else case.element
        return helper.make_tensor_value_info(name, _TYPES[dtype], None)

    nodes = [
        helper.make_node(
            "RotaryEmbedding",
            [name, "cos", "sin", "rows"],
            [f"{name}_out"],
            interleaved=int(not case.is_half_split),
            rotary_embedding_dim=case.rotary_dim,
            num_heads=case.shapes[name][0],
        )
        for name in "qk"
    ]
    inputs = [declared(name) for name in ("q", "k", "cos", "sin", "rows")]
    graph = helper.make_graph(nodes, "rope", inputs, [declared("q_out"), declared("k_out")])
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 23)])


def _described(name: str, x: Tensor) -> tuple[str, str, int, int, list[int], int]:
    return name, "cpu", 0, _TYPES[x.dtype], list(x.shape), x.data_ptr()


def forms(inputs: Inputs) -> Forms:
    case = inputs.case
    if not inputs.table.is_cpu:
        raise Unsupported("only its CPU kernel is compared")
    require_usual(
        case,
        operation=("apply_rope",),
        norm=(False,),
        dtype=("fp16", "fp32"),
        in_place=(True, False),
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Or its idle threads would take cores from the next provider.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(_model(case).SerializeToString(), options)
    cos, sin = (half.contiguous() for half in inputs.native_table.chunk(2, dim=1))

    def prepare(t: Tokens) -> Call:
        q, k = (x.flatten(1)[None].contiguous() for x in (t.q, t.k))
        given = {"q": q, "k": k, "cos": cos, "sin": sin, "rows": t.table_rows[None]}
        outputs = {"q_out": torch.empty_like(q), "k_out": torch.empty_like(k)}
        binding = session.io_binding()
        for name, x in given.items():
            binding.bind_input(*_described(name, x))
        for name, x in outputs.items():
            binding.bind_output(*_described(name, x))

        results = Elsewhere(outputs["q_out"].view(t.q.shape), outputs["k_out"].view(t.k.shape))

        def call(_keeps_alive: object = given) -> Elsewhere:
            session.run_with_iobinding(binding)
            return results

        return call

    return {"RotaryEmbedding": prepare}
