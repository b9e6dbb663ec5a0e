"""Lists the names that some releases of Triton have and others lack.

They were read from triton-ascend 3.2.0, its main branch at `a84b1eb`, and upstream 3.5.0 and 3.9.0.
"""

from __future__ import annotations

import re

LANGUAGE, MATH = "triton.language", "triton.language.math"
CANN = f"{LANGUAGE}.extra.cann"
EXTENSION, LIBDEVICE = f"{CANN}.extension", f"{CANN}.libdevice"
#: Where 3.2.0 has its libdevice.
OLD_LIBDEVICE = f"{LANGUAGE}.extra.ascend.libdevice"
#: Its functions that compile for no argument.
BROKEN_IN_OLD_LIBDEVICE = ("atan2", "div_rz", "fmod")
BUFFERS = "triton.extension.buffer.language"
#: The modules that came with 3.2.1, as a feature's short name starts.
OF_3_2_1 = ("extension.", "libdevice.", BUFFERS, f"{LANGUAGE}.extra.kernels")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: What triton-ascend 3.2.0 adds to upstream's own modules. Later releases moved most of it.
ADDED = {
    LANGUAGE: _words("""
        compile_hint extract_slice get_element index_select insert_slice multibuffer parallel
        sync_block_all sync_block_set sync_block_wait tanh
    """),
    MATH: _words("""
        atan atan2 div_rz finitef flip fmod ilogb isfinited isinf isnan ldexp log1p pow reciprocal
        relu rint round tan tanh trunc
    """),
}
#: Ascend's own modules, with the names that any release has in them.
ASCEND = {
    EXTENSION: _words("""
        CORE FixpipeDMAMode FixpipeDualDstMode FixpipePreQuantMode FixpipePreReluMode IteratorType
        MODE PIPE SYNC_IN_VF ascend_address_space atan2 cast compile_hint copy copy_from_ub_to_l1
        custom debug_barrier extract_slice finitef fixpipe flip gather_out_to_ub get_element
        index_put index_select_simd insert_slice int64 isfinited multibuffer parallel
        scatter_ub_to_out scope sort sub_vec_id sub_vec_num sync_block_all sync_block_set
        sync_block_wait EVENT_ID SYNC_HINT SyncEventSlot
    """),
    LIBDEVICE: _words("""
        abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh cyl_bessel_i0 div_rn
        div_rz erf erfinv exp exp2 expm1 fast_dividef fast_expf fdiv finitef flip float_as_int floor
        fma fmod gamma gather_out_to_ub hypot ilogb index_put index_select_simd isfinited isinf
        isnan ldexp lgamma log log10 log1p log2 nearbyint nextafter pow reciprocal relu round rsqrt
        set_element signbit sin sinh sqrt sqrt_rn tan tanh trunc umulhi
    """),
    BUFFERS: _words("address_space alloc buffer buffer_type subview to_buffer to_tensor"),
}

#: What later Tritons have and 3.2.0 lacks: members of a module or of a tensor, whole modules, and
#: the keywords of functions.
_LATER_MEMBERS = {
    "triton": _words("aggregate constexpr_function knobs must_use_result set_allocator"),
    LANGUAGE: _words("""
        aggregate_replace async_task atomic_load atomic_poll atomic_store bitonic_merge condition
        constexpr_type expect_zero map_elementwise mul reduce_or slice squeeze sub target_info
        to_tensor tuple tuple_type unsqueeze
    """),
    f"{LANGUAGE}.core": _words("_aggregate"),
    EXTENSION: _words("""
        AffineExpr AffineMap affine_expr affine_map builtin custom_semantic register_custom_op
    """),
    "tensor": _words("atomic_load atomic_poll atomic_store item reduce_or"),
}
_LATER_MODULES = ("triton.experimental.gluon", "triton.knobs", f"{LANGUAGE}.extra.kernels")
_LATER_KEYWORDS = {
    "autotune": {"cache_results"},
    "cat": {"dim"},
    "cumprod": {"dtype"},
    "cumsum": {"dtype"},
    "device_assert": {"mask"},
    "dot_scaled": {"fast_math"},
    "fdiv": {"approx"},
    "histogram": {"mask"},
    "make_tensor_descriptor": {"padding_option"},
    "ravel": {"can_reorder"},
    "softmax": {"dim", "keep_dims"},
    "sum": {"dtype"},
    "topk": {"descending"},
}
_NO_MEMBER = (
    re.compile(r"module '(?P<owner>[\w.]+)' has no attribute '(?P<name>\w+)'"),
    re.compile(r"'(?P<owner>\w+)' object has no attribute '(?P<name>\w+)'"),
    re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<owner>[\w.]+)'"),
)
_NO_KEYWORD = re.compile(r"(\w+)\(\) got an unexpected keyword argument '(\w+)'")


def later_name(error: BaseException) -> str | None:
    """The name whose lack raised this error, if later Tritons have it. A misspelt one is none."""
    if isinstance(error, ModuleNotFoundError):
        is_later = any(f"{each}.".startswith(f"{error.name}.") for each in _LATER_MODULES)
        return error.name if is_later and "." in (error.name or "") else None
    for found in filter(None, (pattern.search(str(error)) for pattern in _NO_MEMBER)):
        if found["name"] in _LATER_MEMBERS.get(found["owner"], ()):
            return short(f"{found['owner']}.{found['name']}")
    call = _NO_KEYWORD.search(str(error))
    return later_keyword(call[1], {call[2]}) if call else None


def later_keyword(function: str, keywords: set[str]) -> str | None:
    """A keyword of this call that only later Tritons take, as `function(keyword=...)`."""
    later = keywords & _LATER_KEYWORDS.get(function, set())
    return f"{function}({min(later)}=...)" if later else None


def short(name: str) -> str:
    """A dotted name as kernels spell it."""
    return name.replace(f"{CANN}.", "").replace(f"{LANGUAGE}.", "tl.")
