"""If a test has a warm torch, hands it msprof's applications and the question for the chip."""

import os
import sys


def _needs_torch():
    command = " ".join(sys.orig_argv[1:3])
    is_under_msprof = "CAMODEL_LOG_PATH" in os.environ or "MSOP_SOCKET_PATH" in os.environ
    if is_under_msprof:
        return command.startswith("-m pytest_triton_sim.")
    return command.startswith("-c import torch")


if os.environ.get("FAKE_CANN_WARM") and _needs_torch():
    from support.fake_cann import warm

    warm.hand_over(os.environ[warm.VARIABLE])
