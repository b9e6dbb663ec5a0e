"""Copy this into a checkout of vllm-ascend that is not built. README.md has the command."""

import importlib
import sys
import types

# A real build writes this module, and a real install registers this platform.
sys.modules["vllm_ascend._build_info"] = types.SimpleNamespace(__device_type__="A2")
platform = importlib.import_module("vllm_ascend.platform").NPUPlatform()
sys.modules["vllm.platforms"].current_platform = platform
collect_ignore = ["tests/ut"]  # They replace Triton with a mock.
