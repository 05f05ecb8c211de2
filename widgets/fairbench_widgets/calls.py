"""A widget's work as a tree of calls, which Run evaluates and Show code prints.

>>> train, test = Call("fb.load", "ricci").method("split").unpacked("train", "test")
>>> call = Call("fb.flips", Call("fb.train", train, "dt").named("model"), test)
>>> print(program(call))
import fairbench as fb
<BLANKLINE>
train, test = fb.load("ricci").split()
model = fb.train(train, "dt")
result = fb.flips(model, test)
>>> Scope().value(call).tests
35

No text is ever run: the tree holds the values themselves.
"""

import copy
import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, Self

from fairbench.core.detached import Detached, stoppable
from fairbench.core.run import report
from fairbench_widgets import source


class Piece(ABC):
    """A part of a program. Wherever one is taken, a plain value does too."""

    @abstractmethod
    def value(self, scope: "Scope") -> Any:
        """What it computes."""

    @abstractmethod
    def python(self, script: "Script") -> str:
        """Its expression. Lines that have to come before that are added to the script."""

    def method(self, name: str, /, *arguments: Any, **keywords: Any) -> "Call":
        """A call of one of its methods."""
        return Call(_Attribute(self, name), *arguments, **keywords)

    def named(self, name: str) -> "Piece":
        """The same on a line of its own, computed once however often it is used."""
        return _Variable(self, (name,), None)

    def unpacked(self, *names: str) -> tuple["Piece", ...]:
        """As `named`, for each of its items."""
        return tuple(_Variable(self, names, position) for position in range(len(names)))


class Given(Piece):
    """An object that the user passed to the widget, as its parameter `name`."""

    def __init__(self, given: Any, name: str) -> None:
        self._given, self._name = given, name

    def value(self, scope: "Scope") -> Any:
        return self._given

    def python(self, script: "Script") -> str:
        return "None" if self._given is None else script.given(self._given, self._name)


class Call(Piece):
    """A function with its arguments.

    Args:
        function: its public name, such as "fb.search", or "module:name" for one to import.
    """

    def __init__(self, function: str | Piece, /, *arguments: Any, **keywords: Any) -> None:
        self._function, self.arguments, self.keywords = function, arguments, keywords
        self._stand_in: Callable[..., Any] | None = None
        self._stage, self._kept = "", False

    def staged(self, stage: str) -> Self:
        """For a function that never looks at a clock: it is announced, and Stop need not wait."""
        return self._with(_stage=stage)

    def kept(self, stage: str) -> Self:
        """As `staged`, and the next run takes it up if it makes the same call on the same rows."""
        return self._with(_stage=stage, _kept=True)

    def run_as(self, function: Callable[..., Any]) -> Self:
        """Run `function` in its place, which gives the same: from a cache, say."""
        return self._with(_stand_in=function)

    def changed(self, *arguments: Any, **keywords: Any) -> Self:
        """The same call with other arguments, if any are given, and with further keywords."""
        return self._with(arguments=arguments or self.arguments, keywords=self.keywords | keywords)

    def prepared(self, scope: "Scope") -> partial[Any]:
        """The function, bound to the arguments' values."""
        keywords = {name: scope.value(piece) for name, piece in self.keywords.items()}
        # From the last, so that a method's settings are refused before a model is trained.
        arguments = [scope.value(piece) for piece in reversed(self.arguments)][::-1]
        function = self._stand_in or scope.value(self._function)
        if isinstance(function, str):
            function = pkgutil.resolve_name(re.sub(r"^fb\.", "fairbench:", function))
        # The lambda keeps a function that is itself a partial from adding to the arguments.
        return partial(lambda *given, **named: function(*given, **named), *arguments, **keywords)

    def value(self, scope: "Scope") -> Any:
        work = self.prepared(scope)
        if self._kept:
            script = Script(name_of=lambda given, _: f"object_{id(given)}")
            rows = [getattr(argument, "hash", None) for argument in work.args]
            return scope.taken_up(self._stage, (self.python(script), *script.lines, *rows), work)
        if self._stage:
            report(self._stage)
        return stoppable(work) if self._stage else work()

    def python(self, script: "Script") -> str:
        if isinstance(function := self._function, Piece):
            function = function.python(script)
        elif ":" in function:
            module, function = function.split(":")
            script.imports.append(f"from {module} import {function.partition('.')[0]}")
        arguments = [script.python(piece) for piece in self.arguments]
        arguments += [f"{name}={script.python(piece)}" for name, piece in self.keywords.items()]
        return source.call(function, *arguments)

    def _with(self, **attributes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other


class _Attribute(Piece):
    def __init__(self, owner: Piece, name: str) -> None:
        self._owner, self._name = owner, name

    def value(self, scope: "Scope") -> Any:
        return getattr(scope.value(self._owner), self._name)

    def python(self, script: "Script") -> str:
        return f"{self._owner.python(script)}.{self._name}"


class _Variable(Piece):
    def __init__(self, piece: Piece, names: tuple[str, ...], position: int | None) -> None:
        self._piece, self._names, self._position = piece, names, position

    def value(self, scope: "Scope") -> Any:
        if self._piece not in scope.variables:
            scope.variables[self._piece] = self._piece.value(scope)
        value = scope.variables[self._piece]
        return value if self._position is None else value[self._position]

    def python(self, script: "Script") -> str:
        if self._piece not in script.variables:
            python = self._piece.python(script)
            names = script.variables[self._piece] = list(map(script.free, self._names))
            script.lines.append(f"{', '.join(names)} = {python}")
        return script.variables[self._piece][self._position or 0]


class Scope:
    """The values of a run's variables, and the `kept` calls, which outlast the run."""

    def __init__(self) -> None:
        self.variables: dict[Piece, Any] = {}
        self._kept: dict[str, tuple[Hashable, Detached[Any]]] = {}

    def value(self, piece: Any) -> Any:
        """What a piece computes, or a plain value itself."""
        return piece.value(self) if isinstance(piece, Piece) else piece

    def taken_up(self, stage: str, key: Hashable, work: Callable[[], Any]) -> Any:
        """What `work` gives on a thread, unless this stage's last work had the same key."""
        last_key, last = self._kept.get(stage, (None, None))
        if last is None or last_key != key or last.failed:
            if last is not None:
                last.cancel()
            report(stage)
            self._kept[stage] = key, (last := Detached(work))
        return last.result()


class Script:
    """A program while it is written.

    Args:
        taken: names that no line may assign to.
        name_of: Python for one of the user's objects.
    """

    def __init__(
        self, taken: Iterable[str] = (), name_of: Callable[[Any, str], str] = source.name_of
    ) -> None:
        self.imports: list[str] = []
        self.lines: list[str] = []
        self.variables: dict[Piece, list[str]] = {}
        self.users: set[str] = set()  # the notebook's variables that it reads
        self._taken, self._name_of = set(taken), name_of

    def python(self, piece: Any) -> str:
        """The expression for a piece or a plain value."""
        return piece.python(self) if isinstance(piece, Piece) else source.literal(piece)

    def given(self, given: Any, name: str) -> str:
        """Python for one of the user's objects."""
        python = self._name_of(given, name)
        if python not in self.users and source.is_placeholder(python):
            self.lines.append(f"# Set {python} to the widget's {name}, which no variable holds.")
        self.users.add(python.partition(".")[0].partition("[")[0])
        return python

    def free(self, name: str) -> str:
        """A name for a new variable."""
        self._taken.add(name := source.unused(name, self._taken))
        return name


def program(piece: Piece, remark: str = "") -> str:
    """Python that gives a piece the name `result`, and overwrites no variable that it reads."""
    piece.python(trial := Script())
    python = piece.python(script := Script(trial.users))
    lines = [*script.lines, *([f"# {remark}"] if remark else []), f"result = {python}"]
    return source.program(lines, script.imports)
