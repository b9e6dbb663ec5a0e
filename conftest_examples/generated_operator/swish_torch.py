import json
from pathlib import Path

import torch


class Model(torch.nn.Module):
    def forward(self, x, beta):
        return x * torch.sigmoid(beta * x)


def get_init_inputs():
    return []


def get_input_groups():
    lines = Path(__file__).with_suffix(".json").read_text(encoding="utf-8").splitlines()
    return [[_make(entry) for entry in json.loads(line)["inputs"]] for line in lines]


def _make(entry):
    if entry["type"] == "attr":
        return entry["value"]
    return torch.randn(entry["shape"], dtype=getattr(torch, entry["dtype"]))
