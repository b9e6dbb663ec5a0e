"""Copy this into a checkout of vllm-ascend that is not built. README.md has the command."""

import importlib
import sys
import types

# Its build would write this module, and its install would register this platform.
sys.modules["vllm_ascend._build_info"] = types.SimpleNamespace(__device_type__="A2")
platform = importlib.import_module("vllm_ascend.platform").NPUPlatform()
sys.modules["vllm.platforms"].current_platform = platform
collect_ignore = ["tests/ut"]  # They replace Triton with a mock.
