"""Refuses a launch's keyword that is neither a parameter nor an option, as each release does."""

from __future__ import annotations

import difflib
from collections.abc import Collection

from pytest_triton_sim.compiler.failures import kernel_error
from pytest_triton_sim.compiler.gaps import Gap
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.releases import Release
from pytest_triton_sim.launch.spec import Launch

#: The options that each release adds to those of the pinned front end, from its `NPUOptions`.
_ADDED = {
    "3.2.1": """
        add_auto_scheduling arch auto_blockify_size auto_tile_and_bind_subblock
        auto_vectorize_v2_max_fused_ops_num bisheng_options default_dot_input_precision
        deprecated_fp8_dtypes disable_fma disable_size_align_for_cast
        disable_tightly_coupled_buffer_reuse enable_auto_vectorize_v2
        enable_bishengir_simt_optimization enable_cce_vf_auto_sync enable_cce_vf_remove_membar
        enable_drop_unit_dims enable_flatten enable_mask_fallback_conversion enable_mixed_cv
        enable_preload enable_simt_reorder_instruction enable_sync_block_lock enable_ubuf_saving
        enable_vf_fusion hfusion_enable_multiple_consumer_fusion mix_mode optimize_dynamic_offset
        prevec_max_fused_ops_num shared_mem_dynamic_size simt_stack_limit supported_fp8_dtypes
        vf_merge_level
    """,
    "3.2.2": """
        code_motion enable_buffer_insert_optimization enable_costmodel_backend
        enable_cross_if_fusion enable_cube_block_merge enable_dynamic_cv_pipeline
        enable_ub_refine_opt enable_vf_operand_substitution has_auto_blockify_blacklist_op
        inter_cache_num intra_cache_num limit_auto_multi_buffer_buffer load_cache_num ops_reorder
        storage_align superblock_factor vf_fusion_mode
    """,
}
#: Those of the main branch. A build from it counts as the newest release, so they are let pass.
_UNRELEASED = """
    backend_name enable_auto_blockify instrumentation_mode ir_override launch_cooperative_grid
    plan_memory_strategy use_bytecode
"""


def check(launch: Launch, pinned: Collection[str], release: Release) -> None:
    """Raises `Refusal` for a keyword that the release would not take. `pinned` are 3.2.0's."""
    place = Place(launch.kernel.file, launch.kernel.line)
    for keyword in sorted(launch.options.keys() - {*pinned, *_UNRELEASED.split()}):
        since = next((name for name, added in _ADDED.items() if keyword in added.split()), None)
        if since is None:
            close = difflib.get_close_matches(keyword, [*launch.parameters, *pinned], 1)
            fix = f"did you mean {close[0]}?" if close else "leave it out"
            what = f"the launch's keyword {keyword} is neither a parameter nor an option"
            raise kernel_error(what, fix, place)
        if not release.is_from(since):
            raise Gap(f"the launch option {keyword}", "leave it out", since).refusal(release, place)
