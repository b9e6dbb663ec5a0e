"""Logs each launch and torch operator under the function of the project's that asked for it."""

from __future__ import annotations

import contextlib
import dis
import linecache
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pytest_triton_sim.launch.describe import Call
from pytest_triton_sim.model import Action
from pytest_triton_sim.recording.child.calls import actions, selection
from pytest_triton_sim.recording.child.calls.frames import Event, Frame, Role, Roles, Tree
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.recording.limits import LIMITS
from pytest_triton_sim.recording.trace import Trace
from pytest_triton_sim.standin import callers, operators, witness
from pytest_triton_sim.standin.storages import StorageState, state_of

#: The modules from which Python starts a backward pass.
_ENGINE = ("torch.autograd", "torch.autograd.graph")
_HOOK_CALLER = "pluggy._callers"
#: Autograd makes a node before its operator runs, but these after a write into a view.
_MADE_AFTERWARDS = ("torch::autograd::CopySlices", "AsStridedBackward0")
_RETURNS = {number for name, number in dis.opmap.items() if name.startswith("RETURN_")}


class _Asker(NamedTuple):
    """The function of the project's that is waiting for torch or a kernel, and its line."""

    frame: Frame
    file: str | None
    line: int | None
    is_backward: bool = False
    #: The number of the node of autograd that is running.
    node: int | None = None
    #: Whether autograd asks by itself, and not from a `backward` of the project's.
    is_autograd: bool = False
    #: Whether it has called the driver's code, such as a callback or a patch of `torch.empty`.
    #: What that does is no step.
    is_calling_back: bool = False


@dataclass
class _Thread(threading.local):
    #: The number that autograd would give its next node, when it was last looked at.
    next_node: int = field(default_factory=torch.autograd._get_sequence_nr)
    #: The function whose end stops Python's tracing, and what was tracing before.
    traced: Frame | None = None
    earlier_tracer: Any = None


class CallLog:
    """What the project's functions have done in one run of a driver."""

    def __init__(self, job: Job) -> None:
        self._roles = Roles(job)
        self._on_device = job.setup.device
        #: A `ModelNew` is logged only within `whole_call`, and not while it is built.
        self._logs_any_call = job.kind != "generated"
        self._thread = _Thread()
        #: The outermost functions that have launched a kernel.
        self._roots: list[Frame] = []
        self._whole: Frame | None = None
        self._wholes: list[Frame] = []
        #: By its number: who asked just before and just after each node of autograd was made.
        self._makers: dict[int, tuple[_Asker | None, _Asker | None]] = {}
        #: The backward pass that first ran each node.
        self._passes: dict[int, int] = {}
        self._saved: set[int] = set()
        self._last: _Asker | None = None
        #: The storages of the last event. Only after it does the stand-in know where they are.
        self._unplaced: list[StorageState] = []
        self._on_host: set[int] = set()

    def note_operator(self, operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        traits = operators.traits(operator)
        if traits.name not in selection.COMPARISONS and self._is_in_full_call():
            self._thread.next_node = torch.autograd._get_sequence_nr()
            return
        asker = self._advance()
        if (asker is None or asker.is_calling_back) and traits.name in selection.COMPARISONS:
            self._note_comparison(args)
        if asker is None or traits.is_layout_only or not self._has_room(asker.frame):
            return
        action = actions.of_torch(operator, args, kwargs, result)
        if asker.is_autograd and _adds_to_callers_gradient(action, asker.frame.tree):
            return
        is_free = traits.name in operators.UNINITIALIZED or traits.name.startswith("resize")
        if is_free:
            action = action._replace(uses=())
        is_step = any(use.writes and use.size for use in action.uses)
        self._add(asker, action, (args, [*kwargs.values()]), result, is_step)

    def note_native(self, name: str, given: Any, made: Any) -> None:
        if (asker := self._advance()) and self._has_room(asker.frame):
            self._add(asker, actions.of_native(name, [given], [made]), given, made, is_step=True)

    def note_launch(self, call: Call, recorded: int | None) -> None:
        if (asker := self._advance()) is None or asker.is_calling_back:
            return
        *_, root = chain = list(asker.frame.outward())
        if not root.has_launched and root is not self._whole and len(self._roots) < LIMITS.calls:
            self._roots.append(root)
        for frame in chain:
            frame.has_launched = True
        if self._has_room(asker.frame):
            given = [tensor for _, tensor in actions.tensors_of(call)]
            self._add(asker, actions.of_launch(call, recorded), given, None, is_step=True)
        real = [each for each in chain if each is not self._whole]
        if real and not asker.is_backward and self._thread.traced is None:
            self._thread.traced, self._thread.earlier_tracer = real[-1], sys.gettrace()
            sys.settrace(_ignore_call)

    def note_check(self, compared: Any) -> None:
        if (asker := self._advance()) and not asker.is_calling_back:
            for frame in asker.frame.outward():
                frame.has_checked |= frame.has_launched
        else:
            self._note_comparison(compared)

    def note_saved(self, tensors: Any) -> None:
        self._saved.update(state_of(each).identity for each in actions.dense_tensors(tensors))

    def whole_call(self, function: Any, *arguments: Any) -> Any:
        """Calls a function, and takes all that it does as one operator."""
        self._whole = frame = Frame(CallLog.whole_call.__code__, None, Tree(), self._note_return)
        try:
            result = function(*arguments)
            frame.kept.update(_identities(result), frame.tree.alive)
            self._wholes.append(frame)
            return result
        finally:
            self._whole = None

    def finish(self, trace: Trace, has_failed: bool) -> Trace:
        """Adds the calls of operators and the driver's helpers to the trace of a run that ended."""
        if has_failed and self._last and self._last.is_backward:
            for frame in self._last.frame.outward():
                frame.gap = "backward-stopped"
        self._leave(None)
        frames, helpers = list(self._wholes), list[Frame]()
        for root in self._roots:
            for frame, is_operator in selection.sort_out(root, root.tree.events, self._roles):
                (frames if is_operator else helpers).append(frame)
        found = [selection.to_call(frame, self._saved, self._on_host) for frame in frames]
        return replace(
            trace,
            calls=selection.without_references(selection.distinct(x for x in found if x.actions)),
            helpers=tuple(dict.fromkeys(map(selection.function_of, helpers))),
        )

    def _note_comparison(self, tensors: Any) -> None:
        compared = {state_of(each).identity for each in actions.dense_tensors(tensors)}
        if len(compared) == 2 and self._roots and compared <= self._roots[-1].kept:
            self._roots[-1].is_compared = True

    def _is_in_full_call(self) -> bool:
        """Whether a function still runs that has had too many steps, as a reference's loop has."""
        last = self._last
        if last is None or last.frame.gap != "too-many-steps" or self._unplaced:
            return False
        if last.is_backward or torch._C._current_autograd_node() is not None:
            return False
        return any(frame.f_trace is last.frame for frame in callers.stack())

    def _has_room(self, frame: Frame) -> bool:
        if len(frame.tree.events) < LIMITS.events:
            return True
        for each in frame.outward():
            each.gap = "too-many-steps"
        return False

    def _add(self, asker: _Asker, action: Action, given: Any, result: Any, is_step: bool) -> None:
        older = {state.identity: state for state in map(state_of, actions.dense_tensors([given]))}
        made = {}
        for tensor in actions.dense_tensors([result]):
            if (state := state_of(tensor)).identity not in older:
                made[state.identity] = state
                asker.frame.tree.alive[state.identity] = tensor.untyped_storage()
        if self._on_device:
            on_host = (x for x in actions.dense_tensors([given, result]) if x.is_cpu)
            self._on_host.update(state_of(each).identity for each in on_host)
        elif not asker.is_backward:  # There, torch makes tensors where the stand-in cannot see.
            self._unplaced = [*older.values(), *made.values()]
        if action.kind == "transfer":
            is_step = max(use.size for use in action.uses) > LIMITS.small_transfer_bytes
        if asker.is_calling_back:
            action, is_step = action._replace(uses=tuple(x for x in action.uses if x.reads)), False
        text = linecache.getline(asker.file or "", asker.line or 0).strip()
        action = action._replace(
            file=asker.file, line=asker.line, text=text, is_backward=asker.is_backward
        )
        asker.frame.tree.events.append(Event(asker.frame, action, tuple(made), is_step))

    def _advance(self) -> _Asker | None:
        """Finds who is asking now, and gives it the nodes that autograd has made since."""
        asker, thread = self._find_asker(), self._thread
        first, thread.next_node = thread.next_node, torch.autograd._get_sequence_nr()
        if any(x and len(x.frame.tree.events) < LIMITS.events for x in (asker, self._last)):
            # The driver's code makes nodes of its own, unless it runs within a `Function`.
            makers = [self._last, asker]
            if torch.is_grad_enabled():
                makers = [None if x and x.is_calling_back else x for x in makers]
            for number in range(first, thread.next_node):
                self._makers.setdefault(number, (makers[0], makers[1]))
        self._leave(asker)
        return asker

    def _leave(self, asker: _Asker | None) -> None:
        """Notes what has outlasted the functions that have ended since the last event."""
        self._on_host.update(each.identity for each in self._unplaced if not each.is_on_device)
        self._unplaced, last, self._last = [], self._last, asker
        if last is None:
            return
        is_same_pass = asker is not None and asker.is_backward == last.is_backward
        running = list(asker.frame.outward()) if asker and is_same_pass else []
        for frame in last.frame.outward():
            if frame.has_launched and frame not in running:
                frame.kept.update(frame.tree.alive)

    def _find_asker(self) -> _Asker | None:
        if not self._logs_any_call and self._whole is None:
            return None
        node = torch._C._current_autograd_node()
        number = node._sequence_nr() if node is not None else -1
        before, maker = self._makers.get(number, (None, None))
        if (before or maker) and node.name() in _MADE_AFTERWARDS:
            maker = before
        own, is_calling_back, is_from_engine = self._waiting_frames(stops_at_engine=bool(maker))
        if maker is None or not is_from_engine:
            asker = self._in_forward(own)
            return asker and asker._replace(is_calling_back=is_calling_back)
        # A graph that is kept may be run again, which is no part of this call.
        this_pass = torch._C._current_graph_task_id()
        if self._passes.setdefault(number, this_pass) != this_pass:
            return None
        is_running = any(
            getattr(x.f_trace, "tree", None) is maker.frame.tree for x in callers.stack()
        )
        if own:
            maker = maker._replace(
                file=callers.real_path(own[0].f_code.co_filename), line=own[0].f_lineno
            )
        elif self._last and self._last.node == number:  # Autograd casts what a node returns.
            maker = self._last
        return maker._replace(
            is_backward=not is_running,
            node=number,
            is_autograd=not own,
            is_calling_back=is_calling_back,
        )

    def _waiting_frames(self, stops_at_engine: bool) -> tuple[list[FrameType], bool, bool]:
        """The project's running functions, from the innermost out to the driver or to autograd.

        With them comes whether they have called the driver's code, and whether autograd runs them.
        """
        own: list[FrameType] = []
        is_calling_back = False
        for frame in callers.stack():
            role = self._roles.of(code := frame.f_code)
            if (role is Role.DRIVER and own) or code is _WHOLE_CALL:
                break
            if role is Role.DRIVER:
                is_calling_back = True
            elif role is not Role.LIBRARY:
                own.append(frame)
            elif (module := frame.f_globals.get("__name__")) == _HOOK_CALLER:
                break  # Nothing further out has called the driver but pytest.
            elif stops_at_engine and module in _ENGINE:
                return own, is_calling_back, True
        return own, is_calling_back, False

    def _in_forward(self, own: list[FrameType]) -> _Asker | None:
        """Marks the project's running functions, which come with the innermost first."""
        record = self._whole
        for frame in reversed(own):
            if self._roles.of(frame.f_code) is not Role.CANDIDATE:
                continue
            if not isinstance(frame.f_trace, Frame):
                tree = record.tree if record else Tree()
                frame.f_trace = Frame(frame.f_code, record, tree, self._note_return)
                frame.f_trace_lines = False
            assert isinstance(frame.f_trace, Frame)
            record = frame.f_trace
        if record is None:
            return None
        if not own:
            return _Asker(record, None, None)
        return _Asker(record, callers.real_path(own[0].f_code.co_filename), own[0].f_lineno)

    def _note_return(self, record: Frame, frame: FrameType, result: Any) -> None:
        if record is self._thread.traced:
            self._thread.traced = None
            sys.settrace(self._thread.earlier_tracer)
        record.has_broken = frame.f_code.co_code[frame.f_lasti] not in _RETURNS
        record.returns_nothing = result is None
        record.kept.update(_identities(result))
        for name, value in frame.f_locals.items():
            if operators.is_dense(value):
                record.names.setdefault(state_of(value).identity, name)


class _DeviceWatch(TorchDispatchMode):  # type: ignore[misc]
    """Tells the witnesses of torch's operators on an NPU, where the stand-in does not."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Else torch imports dynamo, which takes seconds.

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **(kwargs or {}))
        witness.tell_operator(operator, args, kwargs or {}, result)
        return result


@contextlib.contextmanager
def logging(job: Job) -> Iterator[CallLog]:
    """Logs what a driver does meanwhile."""
    log, context = CallLog(job), torch.autograd.function.FunctionCtx
    real_save = context.save_for_backward

    # Without a gradient torch saves nothing, but the code still needs the tensors.
    def save_for_backward(self: Any, *tensors: Any) -> None:
        log.note_saved(tensors)
        real_save(self, *tensors)

    context.save_for_backward = save_for_backward
    watch = _DeviceWatch() if job.setup.device else contextlib.nullcontext()
    try:
        with witness.watching(log), watch:
            yield log
    finally:
        context.save_for_backward = real_save


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Leaves out what the plugin itself does for a launch. Tracing would slow that down."""
    tracer = sys.gettrace()
    sys.settrace(None if tracer is _ignore_call else tracer)
    try:
        with witness.away():
            yield
    finally:
        sys.settrace(tracer)


def _adds_to_callers_gradient(action: Action, tree: Tree) -> bool:
    """Whether autograd adds a gradient to one from elsewhere, as the caller uses an input too."""
    if action.name != "add":
        return False
    known = (use.storage for event in tree.events for use in event.action.uses)
    return action.uses[0].storage not in known


def _ignore_call(frame: FrameType, event: str, argument: Any) -> None:
    """Python's tracing needs a function for new frames. Only marked ones are of interest."""


def _identities(value: Any) -> Iterator[int]:
    return (state_of(each).identity for each in operators.tensors_within(value, LIMITS.nesting))


_WHOLE_CALL = CallLog.whole_call.__code__
