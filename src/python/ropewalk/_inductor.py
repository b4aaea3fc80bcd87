"""A pass that keeps Inductor from copying the wrong elements for a call. Importing it adds it.

If Inductor cannot let a custom operator write in place, it copies the tensor with as_strided. That
misplaces a tensor with a storage offset, so this pass makes the copy first, with a plain clone.
"""

import operator
from typing import Any

import torch
from torch._inductor.fx_passes.post_grad import pass_patterns
from torch._inductor.fx_utils import get_node_storage
from torch._inductor.pattern_matcher import CallFunctionVarArgs, Match, register_graph_pattern
from torch.fx import Node

_WRITE: Any = torch.ops.higher_order.auto_functionalized_v2
_COPY_BACK = torch.ops.aten.copy_.default


def _is_ours(match: Match) -> bool:
    return getattr(match.output_node().args[0], "namespace", None) == "ropewalk"


@register_graph_pattern(CallFunctionVarArgs(_WRITE), _is_ours, pass_dict=pass_patterns[-1])
def _clone_offset_tensors(match: Match, *_: object, **arguments: Any) -> None:
    call = match.output_node()
    call.update_kwarg("_all_bases", [_safe_base(base, call) for base in arguments["_all_bases"]])


def _safe_base(base: Node, call: Node) -> Node:
    if base.meta["val"].storage_offset() == 0 or _is_written_in_place(base, call):
        return base
    with call.graph.inserting_before(call):
        clone = call.graph.call_function(torch.ops.aten.clone.default, (base,))
    clone.meta["val"] = base.meta["val"].clone()
    return clone


def _is_written_in_place(base: Node, call: Node) -> bool:
    """Whether base is an input that the graph changes, and nothing needs its old values."""
    is_changed_input = any(_copies_back(user, base) for user in base.users)
    is_earlier_result = base.target is operator.getitem and base.all_input_nodes[0].target is _WRITE
    aliases = (x for x in call.graph.nodes if get_node_storage(x) == get_node_storage(base))
    return (is_changed_input or is_earlier_result) and not any(
        user > call and not _copies_back(user, base) for x in aliases for user in x.users
    )


def _copies_back(node: Node, base: Node) -> bool:
    return node.target is _COPY_BACK and node.args[0] is base
