"""Reads the text of a kernel and of its helpers into a dataflow graph."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import ge, gt, le, lt

from pytest_triton_sim.launch.facts import graph
from pytest_triton_sim.launch.facts.graph import UNKNOWN, Graph, Loop, Node, Statement

_OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.USub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//",
    ast.Mod: "%", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.Is: "==", ast.IsNot: "!=", ast.And: "and", ast.Or: "or", ast.Not: "not",
    ast.BitXor: "^",
}  # fmt: skip
_ORDERINGS = {"<": lt, "<=": le, ">": gt, ">=": ge}
#: Python's functions that a kernel may call, and Triton's names for the same.
_PYTHON_BUILTINS = {"range": "range", "min": "minimum", "max": "maximum", "int": "to", "abs": "abs"}
_RANGES = ("range", "static_range", "parallel")
#: The methods by which a list takes in more values.
_LIST_METHODS = ("append", "extend", "insert")


@dataclass(frozen=True)
class Definition:
    """One jit function."""

    #: Its text, from the `def`.
    text: str
    #: What its dotted global names stand for: the number of another definition, the name of one
    #: of Triton's functions, or None for anything else. A member of a module that is not listed
    #: is taken to be Triton's.
    links: tuple[tuple[str, int | str | None], ...] = ()


@dataclass(frozen=True)
class Source:
    """A kernel, as the analysis takes it."""

    #: The kernel, and then its helpers.
    definitions: tuple[Definition, ...]
    #: Arguments that are known at compile time. The branches that they rule out are not read.
    constants: tuple[tuple[str, object], ...] = ()
    #: Arguments that are jit functions, with the numbers of their definitions.
    functions: tuple[tuple[str, int], ...] = ()


def read(source: Source) -> Graph:
    reader = _FunctionReader(source, Graph(), callers=(0,), loops=())
    constants = dict(source.constants)
    for name in reader.parameters:
        constant = constants.get(name, UNKNOWN)
        reader.variables[name] = reader.add(graph.PARAMETER, name=name, constant=constant)
    for name, number in source.functions:
        reader.variables[name] = reader.add(graph.HELPER, constant=number)
    reader.read_block(reader.definition.body)
    return reader.graph


@functools.lru_cache(maxsize=256)
def _parse(text: str) -> ast.FunctionDef:
    definition = ast.parse(text).body[0]
    assert isinstance(definition, ast.FunctionDef)
    return definition


class _FunctionReader:
    """Reads one call of one function. `callers` numbers those on the way, and last its own."""

    def __init__(
        self, source: Source, into: Graph, callers: tuple[int, ...], loops: tuple[Loop, ...]
    ) -> None:
        self.source, self.graph, self.callers, self.loops = source, into, callers, loops
        own = source.definitions[callers[-1]]
        self.definition, self.links = _parse(own.text), dict(own.links)
        header = self.definition.args
        self.parameters = [each.arg for each in (*header.posonlyargs, *header.args)]
        self.parameters += [each.arg for each in header.kwonlyargs]
        self.statement = Statement(callers[-1], range(1, 2))
        self.variables: dict[str, Node] = {}
        self.returned: list[Node] = []
        self.guards: tuple[Node, ...] = ()

    def add(self, op: str, *inputs: Node, name: str = "", constant: object = UNKNOWN) -> Node:
        node = Node(op, list(inputs), {}, self.statement, self.loops, self.guards, name, constant)
        return self.graph.add(node)

    def merge(self, values: Iterable[Node]) -> Node:
        """The value that is one of these. Tuples are merged item by item."""
        distinct = list(dict.fromkeys(values))
        if len(distinct) == 1:
            return distinct[0]
        lengths = {len(each.inputs) for each in distinct}
        if len(lengths) == 1 and all(each.op == graph.TUPLE for each in distinct):
            items = zip(*(each.inputs for each in distinct), strict=True)
            return self.add(graph.TUPLE, *map(self.merge, items))
        return self.add(graph.MERGE, *distinct)

    # Statements

    def read_block(self, block: Sequence[ast.stmt]) -> bool:
        """Reads statements, and says whether they surely return."""
        return any(map(self.read_statement, block))

    def read_statement(self, statement: ast.stmt) -> bool:
        head = getattr(statement, "test", None) or getattr(statement, "iter", statement)
        lines = range(statement.lineno, (head.end_lineno or statement.lineno) + 1)
        self.statement = Statement(self.callers[-1], lines)
        match statement:
            case ast.Assign(targets=targets, value=value):
                assigned = self.evaluate(value)
                for each in targets:
                    self.assign(each, assigned)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target=target, op=operator, value=value):
                self.assign(target, self.apply(operator, target, value))
            case ast.Expr(
                value=ast.Call(func=ast.Attribute(value=whole, attr=method), args=items)
            ) if method in _LIST_METHODS:
                self.assign(whole, self.add(graph.MERGE, *self.all_of([whole, *items])))
            case ast.Return(value=result):
                if result is not None:
                    self.returned.append(self.evaluate(result))
                return True
            case ast.If():
                return self.read_branches(statement)
            case ast.For() | ast.While():
                self.read_loop(statement)
            case _:
                self.evaluate_children(statement)
        return False

    def assign(self, target: ast.expr, value: Node) -> None:
        match target:
            case ast.Name(id=name):
                self.variables[name] = value
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                is_paired = value.op == graph.TUPLE and len(value.inputs) == len(targets)
                for position, each in enumerate(targets):
                    self.assign(each, value.inputs[position] if is_paired else value)
            case ast.Starred(value=inner):
                self.assign(inner, value)
            case ast.Subscript(value=whole) | ast.Attribute(value=whole):
                self.assign(whole, self.add(graph.MERGE, self.evaluate(whole), value))

    def read_branches(self, statement: ast.If) -> bool:
        condition = self.evaluate(statement.test)
        if condition.constant is not UNKNOWN:
            return self.read_block(statement.body if condition.constant else statement.orelse)
        before, head, guards, outcomes = self.variables, self.statement, self.guards, []
        self.guards = (*guards, condition)
        for branch in (statement.body, statement.orelse):
            self.variables = dict(before)
            if not self.read_block(branch):
                outcomes.append(self.variables)
        self.statement = head
        self.variables = {
            name: self.merge(each[name] for each in outcomes if name in each)
            for outcome in outcomes
            for name in outcome
        }
        # A branch that may return also decides whether the rest of the function is reached.
        if not any(isinstance(each, ast.Return) for each in ast.walk(statement)):
            self.guards = guards
        return not outcomes

    def read_loop(self, statement: ast.For | ast.While) -> None:
        loop, outer, head, before = Loop(), self.loops, self.statement, dict(self.variables)
        self.graph.loops.append(loop)
        items = self.evaluate(statement.iter) if isinstance(statement, ast.For) else None
        self.loops = (*outer, loop)
        carried, guards = {}, self.guards
        for name in _assigned_names(statement):
            # A `static_range` is unrolled, and so it also carries what is first assigned in it.
            self.variables[name] = carried[name] = self.add(graph.CARRIED)
            if name in before:
                carried[name].inputs.append(before[name])
                loop.carried.append(carried[name])
        if isinstance(statement, ast.While):
            loop.stop = self.evaluate(statement.test)
            self.guards = (*guards, loop.stop)
        elif items is not None:
            self.assign(statement.target, self.count(loop, items))
        at_start = dict(self.variables)
        self.read_block(statement.body)
        at_end = at_start | self.variables
        self.loops, self.statement, self.variables = outer, head, before
        for name, node in carried.items():
            node.inputs.append(at_end[name])
            self.variables[name] = self.add(graph.LOOP_RESULT, *node.inputs)
        if isinstance(statement, ast.While):
            self.guards = guards

    def count(self, loop: Loop, items: Node) -> Node:
        """The value of a loop's variable."""
        if items.op not in _RANGES:
            return self.add(graph.MERGE, items)
        first, second = items.argument(0, "arg1"), items.argument(1, "arg2")
        loop.stop, loop.step = second or first, items.argument(2, "step")
        start = first if first and second else self.add(graph.CONSTANT, constant=0)
        loop.counter = self.add(graph.COUNTER, start)
        return loop.counter

    # Expressions

    def evaluate(self, expression: ast.AST) -> Node:
        match expression:
            case ast.Constant(value=constant):
                return self.add(graph.CONSTANT, constant=constant)
            case ast.Name(id=name) if name in self.variables:
                return self.variables[name]
            case ast.Name() | ast.Attribute() if self.is_global(expression):
                return self.look_up(ast.unparse(expression))
            case ast.Attribute(value=owner, attr=member):
                ops = {"dtype": graph.TYPE, "type": graph.TYPE, "shape": graph.TYPE, "T": "trans"}
                return self.add(ops.get(member, graph.OTHER), self.evaluate(owner), name=member)
            case ast.Tuple(elts=items) | ast.List(elts=items):
                is_spread = any(isinstance(each, ast.Starred) for each in items)
                return self.add(graph.MERGE if is_spread else graph.TUPLE, *self.all_of(items))
            case ast.BinOp():
                return self.evaluate_chain(expression)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                return self.apply(comparison, left, right)
            case ast.UnaryOp(op=unary, operand=operand):
                return self.apply(unary, operand)
            case ast.BoolOp(op=logical, values=operands):
                return self.apply(logical, *operands)
            case ast.IfExp():
                return self.choose(expression)
            case ast.NamedExpr(target=target, value=value):
                self.assign(target, self.evaluate(value))
                return self.evaluate(target)
            case ast.ListComp() | ast.GeneratorExp():
                for generator in expression.generators:
                    self.assign(generator.target, self.merge([self.evaluate(generator.iter)]))
                return self.add(graph.MERGE, self.evaluate(expression.elt))
            case ast.Subscript():
                return self.subscript(expression)
            case ast.Call():
                return self.call(expression)
        return self.add(graph.OTHER, *self.evaluate_children(expression))

    def evaluate_chain(self, last: ast.BinOp) -> Node:
        """Evaluates `a + b + c` in a loop: a generated sum may be too long for recursion."""
        links = [last]
        while isinstance(links[-1].left, ast.BinOp):
            links.append(links[-1].left)
        value = self.evaluate(links[-1].left)
        for link in reversed(links):
            value = self.combine(link.op, [value, self.evaluate(link.right)])
        return value

    def choose(self, choice: ast.IfExp) -> Node:
        condition, guards = self.evaluate(choice.test), self.guards
        if condition.constant is not UNKNOWN:
            return self.evaluate(choice.body if condition.constant else choice.orelse)
        self.guards = (*guards, condition)
        chosen = self.merge(self.all_of([choice.body, choice.orelse]))
        self.guards = guards
        return chosen

    def all_of(self, expressions: Iterable[ast.expr]) -> list[Node]:
        return [self.evaluate(each) for each in expressions]

    def evaluate_children(self, parent: ast.AST) -> list[Node]:
        values = []
        for child in ast.iter_child_nodes(parent):
            if isinstance(child, ast.stmt):
                self.read_statement(child)
            elif not isinstance(child, ast.expr_context):
                values.append(self.evaluate(child))
        return values

    def apply(self, operator: ast.AST, *operands: ast.expr) -> Node:
        return self.combine(operator, self.all_of(operands))

    def combine(self, operator: ast.AST, inputs: list[Node]) -> Node:
        op = _OPERATORS.get(type(operator), graph.OTHER)
        return self.add(op, *inputs, constant=_fold(op, [each.constant for each in inputs]))

    def subscript(self, expression: ast.Subscript) -> Node:
        whole = self.evaluate(expression.value)
        indices = getattr(expression.slice, "elts", [expression.slice])
        is_new = tuple(isinstance(each, ast.Constant) and each.value is None for each in indices)
        if any(is_new):
            node = self.add(graph.NEW_AXES, whole)
            node.new_axes = is_new
            return node
        index = self.evaluate(expression.slice)
        position = index.constant
        if whole.op == graph.TUPLE and type(position) is int and 0 <= position < len(whole.inputs):
            return whole.inputs[position]
        return self.add(graph.OTHER, whole, index)

    def is_global(self, expression: ast.expr) -> bool:
        while isinstance(expression, ast.Attribute):
            expression = expression.value
        return isinstance(expression, ast.Name) and expression.id not in self.variables

    def look_up(self, dotted: str) -> Node:
        """The value of a global name."""
        module, _, member = dotted.rpartition(".")
        target = self.links.get(dotted, member if module else _PYTHON_BUILTINS.get(member))
        if isinstance(target, int):
            return self.add(graph.HELPER, constant=target)
        return self.add(graph.BUILTIN, name=target or graph.HOST_CALL)

    def call(self, call: ast.Call) -> Node:
        if isinstance(call.func, ast.Attribute) and not self.is_global(call.func):
            op, callees, owner = call.func.attr, [], self.evaluate(call.func.value)
            inputs = [] if owner.op == graph.BUILTIN else [owner]  # It may hold a module.
        else:
            op, callees, inputs = "", graph.summands(self.evaluate(call.func)), []
        inputs += self.all_of(call.args)
        keywords = {each.arg or "": self.evaluate(each.value) for each in call.keywords}
        if op:
            return self.add_call(op, inputs, keywords)
        is_spread = "" in keywords or any(isinstance(each, ast.Starred) for each in call.args)
        results = []
        for callee in callees:  # A variable may hold one of several functions.
            number = callee.constant
            if callee.op == graph.HELPER and isinstance(number, int) and number not in self.callers:
                results.append(self.inline(number, inputs, keywords, is_spread))
            elif callee.op == graph.OTHER:  # It may be a method, which knows its owner.
                results.append(self.add_call(graph.UNKNOWN_CALL, [callee, *inputs], keywords))
            else:
                op = callee.name if callee.op == graph.BUILTIN else graph.UNKNOWN_CALL
                results.append(self.add_call(op, inputs, keywords))
        return self.merge(results)

    def add_call(self, op: str, inputs: list[Node], keywords: dict[str, Node]) -> Node:
        node = self.graph.add(Node(op, inputs, keywords, self.statement, self.loops, self.guards))
        if op == "swizzle2d":  # It only changes the order in which programs take their tiles.
            return self.add(graph.TUPLE, *node.arguments[:2])
        return node

    def inline(
        self, number: int, inputs: list[Node], keywords: dict[str, Node], is_spread: bool
    ) -> Node:
        """Reads a helper with these arguments, and gives what it returns."""
        inner = _FunctionReader(self.source, self.graph, (*self.callers, number), self.loops)
        inner.guards, header = self.guards, inner.definition.args
        names = inner.parameters[: len(header.posonlyargs) + len(header.args)]
        defaults = zip(reversed(names), reversed(inner.all_of(header.defaults)), strict=False)
        inner.variables = dict(defaults) | dict(zip(names, inputs, strict=False)) | keywords
        for parameter, default in zip(header.kwonlyargs, header.kw_defaults, strict=True):
            if default and parameter.arg not in keywords:
                inner.variables[parameter.arg] = inner.evaluate(default)
        if header.vararg:
            inner.variables[header.vararg.arg] = self.add(graph.TUPLE, *inputs[len(names) :])
        if is_spread:  # Any argument may be meant for any parameter.
            anything = self.add(graph.MERGE, *inputs, *keywords.values())
            inner.variables = dict.fromkeys([*inner.parameters, *inner.variables], anything)
        inner.read_block(inner.definition.body)
        inner.statement = self.statement
        return inner.merge(inner.returned)


def _assigned_names(loop: ast.stmt) -> list[str]:
    """The variables that a loop assigns, in whole or in part."""
    names: dict[str, None] = {}
    for node in ast.walk(loop):
        is_extended = isinstance(node, ast.Attribute) and node.attr in _LIST_METHODS
        if is_extended or isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Subscript | ast.Attribute):
                node = node.value
            if isinstance(node, ast.Name):
                names[node.id] = None
    return list(names)


def _fold(op: str, operands: list[object]) -> object:
    """The value of a test of a flag, a comparison or a negation, if it can be known.

    Other arithmetic is left alone: `n % B == 0` goes the other way for another size of a tile.
    """
    known = [each for each in operands if each is not UNKNOWN]
    if op == "and" and not all(known):
        return False
    if len(known) < len(operands):
        return UNKNOWN
    match op, known:
        case "and", [*_, last]:
            return last
        case "or", [*_, last]:
            return next(filter(None, known), last)
        case "not", [operand]:
            return not operand
        case "-", [int(number)]:
            return -number
        case "==" | "!=", [left, right]:
            return (left == right) == (op == "==")
        case _, [int(left), int(right)] if op in _ORDERINGS:
            return _ORDERINGS[op](left, right)
    return UNKNOWN
