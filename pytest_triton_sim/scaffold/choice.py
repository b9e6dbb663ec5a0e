"""Chooses what a scaffold calls: the kernel's simplest wrapper, or else the kernel itself."""

from __future__ import annotations

import ast
import importlib.util
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_triton_sim.discovery import sources
from pytest_triton_sim.discovery.helpers import module_path
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.testnames import is_test_code, is_test_function
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.scaffold import arguments, wrappers
from pytest_triton_sim.scaffold.kernel import facts_of, supplied_by_decorators
from pytest_triton_sim.scaffold.text import Scaffold
from pytest_triton_sim.scaffold.wrappers import Wrapper


def scaffold(
    kernel: Kernel, file: Path, files: Sequence[Path], project: Project, direct: bool
) -> Scaffold:
    """The scaffold for a kernel in `file`. A `direct` one calls no wrapper among the `files`."""
    module = sources.parse(project.source(file))
    functions = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
    node = next(each for each in functions if each.lineno == kernel.line)
    facts = facts_of(node, file, project)
    dtype = "torch.float16" if facts.multiplies else "torch.float32"
    name = _launched_as(node, module)
    found = list(_wrappers(name, file, module, files, project))
    options = [
        Scaffold(
            kernel.name,
            _module_name(each.file, project),
            each.entry,
            arguments.for_wrapper(each, _lines(each.file, project), node, facts),
            dtype,
            conditions=each.conditions,
            by_position=each.is_autograd or bool(each.function.args.posonlyargs),
        )
        for each in sorted(found, key=lambda each: (each.launch is None, each.file != file))
        if each.entry and not direct
    ]
    plain = [each for each in options if not any(argument.needs for argument in each.arguments)]
    is_importable = name in project.parsed(file).module.bindings
    if plain:
        return plain[0]
    if options and not is_importable:
        return options[0]
    if not is_importable:
        raise UserError(f"{kernel.id} is defined inside a function or class: call that in a test")
    launch = next((each.launch for each in found if each.launch), None)
    supplied = supplied_by_decorators(node, module)
    given = arguments.for_kernel(node, _lines(file, project), facts, supplied, launch)
    axes = 1 + max((number for number, axis in enumerate(facts.grid) if axis.is_used), default=0)
    return Scaffold(kernel.name, _module_name(file, project), name, given, dtype, axes)


def _launched_as(function: ast.FunctionDef, module: ast.Module) -> str:
    """The kernel's own name, or the one that `name = triton.jit(function)` gives it."""
    for each in (node for node in module.body if isinstance(node, ast.Assign)):
        if re.search(rf"jit(\(.*\))?\({function.name}[,)]", ast.unparse(each.value)):
            return ast.unparse(each.targets[0])
    return function.name


def _wrappers(
    name: str, home: Path, module: ast.Module, files: Sequence[Path], project: Project
) -> Iterator[Wrapper]:
    """The wrappers in the kernel's own `module`, then in the other files that import that."""
    modules = {home: module}
    for file in files:
        is_user = name.encode() in project.source(file).data and home in project.imports(file)
        if is_user and not is_test_code(file.relative_to(project.root)):
            modules[file] = sources.parse(project.source(file))
    found = (each for file in modules for each in wrappers.in_module(file, modules[file], name))
    return (each for each in found if not is_test_function(each.function.name))


def _module_name(file: Path, project: Project) -> str:
    return ".".join(module_path(file).relative_to(project.package_root(file) or file.parent).parts)


def _lines(file: Path, project: Project) -> list[str]:
    return importlib.util.decode_source(project.source(file).data).split("\n")
