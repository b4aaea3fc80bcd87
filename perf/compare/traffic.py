"""The bytes that a case needs, counted as the C++ suite counts them."""

from .cases import Case
from .formats import bytes_of_head


def bytes_in_use(case: Case) -> int:
    """Each byte once: what a cache would have to hold."""
    return case.tokens * (_read(case) + _written_elsewhere(case))


def bytes_moved(case: Case) -> int:
    has_own_angles = case.rotates and case.angles == "per_token"
    angles = case.rotary_dim * case.angle_element.itemsize if has_own_angles else 0
    return bytes_in_use(case) + case.tokens * (_rewritten(case) + angles)


def _size(case: Case, name: str) -> int:
    heads, width = case.shapes[name]
    return heads * width * case.element.itemsize


def _changed(case: Case) -> list[str]:
    """The operands that are stored after their norm and rotation, other than in a concat."""
    if case.only_copies or (case.has_concat and not case.is_fused):
        return []
    is_stored = {"q": not case.has_concat, "k": case.store_k, "v": False}
    return [name for name in case.operands if is_stored[name]]


def _changed_part(case: Case, name: str) -> int:
    heads, width = case.shapes[name]
    changes_whole = case.norm or (case.position_scale and name == "q")
    return heads * (width if changes_whole else case.rotary_dim) * case.element.itemsize


def _rewritten(case: Case) -> int:
    return sum(_changed_part(case, name) for name in _changed(case)) if case.in_place else 0


def _read(case: Case) -> int:
    """A gather moves the same bytes as a write, the other way."""
    total = case.q_heads * case.head_size * case.element.itemsize if case.has_concat else 0
    for name in case.operands:
        is_cached = case.has_cache and name != "q"
        stays = case.in_place and name in _changed(case) and not is_cached
        total += _changed_part(case, name) if stays else _size(case, name)
    return total


def _written_elsewhere(case: Case) -> int:
    total = 0 if case.in_place else sum(_size(case, name) for name in _changed(case))
    if case.has_concat:
        size = 1 if case.fp8_result else case.element.itemsize
        total += case.q_heads * (case.head_size + case.rotary_dim) * size
    if case.cache == "deepseek_fp8":
        return total + 656
    if case.format != "none":
        return total + 2 * case.kv_heads * bytes_of_head(case)
    if case.has_cache:
        channels = (_size(case, "k") + _size(case, "v")) // case.element.itemsize
        total += channels * case.cache_element.itemsize
    return total
