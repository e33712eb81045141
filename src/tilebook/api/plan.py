"""Plans: a call that is validated and dispatched once, and run often."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tilebook.api.call import call, prepare
from tilebook.api.creation import asarray, share
from tilebook.api.explain import account_of, laid_out
from tilebook.api.family import family_of, make_live, moves, refresh
from tilebook.api.request import Request
from tilebook.api.settle import may_change
from tilebook.api.tensor import Tensor
from tilebook.core.text import Text

_Primitive = TypeVar("_Primitive", bound=Callable[..., Tensor])


class _Form(NamedTuple):
    request: Callable[..., Request]  # takes all arguments but out and backend
    inputs: tuple[str, ...]  # the parameters that Plan.run can replace
    # Takes all the arguments, and may replace some before the plan is made.
    begin: Callable[[dict[str, Any]], None] | None


_FORMS: dict[Callable[..., Tensor], _Form] = {}


def plannable(
    request: Callable[..., Request],
    inputs: tuple[str, ...],
    begin: Callable[[dict[str, Any]], None] | None = None,
) -> Callable[[_Primitive], _Primitive]:
    """Let `plan` take a primitive."""

    def register(primitive: _Primitive) -> _Primitive:
        _FORMS[primitive] = _Form(request, inputs, begin)
        return primitive

    return register


class Plan:
    """A primitive with its arguments, ready to run. :func:`plan` makes one."""

    impl: str
    """The implementation chosen, as ``"backend:name"``."""
    declined: tuple[tuple[str, str], ...]
    """``(implementation, reason)`` for each one that was tried before it."""
    inner_loop: str
    """What the busiest inner loop does, in words for a reader."""
    source: str
    """The OpenCL C that was built for it; empty on other back ends."""
    options: str
    """The options that it was built with."""

    def __init__(self, form: _Form, arguments: dict[str, Any]) -> None:
        if form.begin:
            form.begin(arguments)
        out, self._backend = arguments.pop("out"), arguments.pop("backend")
        self._form, self._arguments = form, arguments
        self._request = form.request(**arguments)
        self._inputs = [asarray(x) for x in self._request.operands]
        self._moves = moves.count
        self._prepared = prepare(self._request, out, self._backend)
        self._out, choice = self._prepared.result, self._prepared.recipe.choice
        self.impl, self.declined = choice.impl, choice.declined
        self.inner_loop = getattr(choice.kernel, "inner_loop", "")
        self.source = getattr(choice.kernel, "source", "")
        self.options = getattr(choice.kernel, "options", "")
        self._array_to_fill = None if out is None or share(out) else out
        # An array whose memory no Tensor can share must be read again by every run.
        in_reach = all(np.isscalar(x) or share(x) for x in self._request.operands)
        self._out_of_reach = self._array_to_fill is not None or not in_reach
        self._owns_out = out is None
        self._watch_scales()

    def _watch_scales(self) -> None:
        """Decide what a run must do about scales that can change between runs."""
        self._stamps = [x._stamp for x in (self._out, *self._inputs)]
        changes = may_change(self._request, self._inputs, self._out)
        any_live = any(x._scales and x._scales.live for x in self._inputs)
        self._present_options = self._request.present_options if any_live else None
        # If so, each run is an ordinary call, and `_prepared` only explains the plan.
        self._must_reread = self._out_of_reach or changes or bool(self._present_options)
        # If so, each run gives `out` the scales that the inputs have by then.
        self._follows = changes and self._owns_out and bool(self._request.travel)
        if self._follows:
            make_live(self._out)

    def _after_moves(self) -> None:
        """Some tensors' scales have moved to new tables: perhaps those of this plan."""
        count = moves.count
        if self._stamps != [x._stamp for x in (self._out, *self._inputs)]:
            self._watch_scales()
            if not self._must_reread:
                self._prepared = prepare(self._request, self._out, self._backend)
        self._moves = count

    def _move_with_scales(self, request: Request) -> bool:
        """Run a call that only moves stored numbers, and copy their present scales to
        `out` too. False if those no longer fit the tables of `out`."""
        out, fresh = self._out, call(request, None, self._backend)
        if not (fresh._scales and out._scales and fresh._kind.spec == out._kind.spec):
            return False
        out._overwrite(fresh)
        for own, new in zip(out._scales.tables, fresh._scales.tables, strict=True):
            own.values._overwrite(new.values)
        if family_of(out).copiers:
            refresh(family_of(out))
        return True

    @property
    def out(self) -> Tensor:
        """Where every run writes. So threads must take turns, or have a plan each."""
        return self._out

    def run(self, *inputs: Any) -> Tensor:
        """Run on the planned inputs, as they are now, and return :attr:`out`.

        Args:
            inputs: Other inputs for this run alone: those that the primitive takes
                first, such as `xs`, or `a` and `b`. They have the shapes, layouts,
                types and device of the planned ones.
        """
        if self._moves != moves.count:
            self._after_moves()
        if not (inputs or self._must_reread):
            self._prepared.run(self._request.parameters)
            return self._out
        request = self._like_planned(inputs) if inputs else self._request
        if self._present_options and not inputs:
            request.options = self._present_options()
        if self._follows and not inputs and self._move_with_scales(request):
            return self._out
        if self._array_to_fill is None:
            return call(request, self._out, self._backend)
        self._out.data[:] = call(request, self._array_to_fill, self._backend).data
        return self._out

    def explain(self) -> str:
        """How the work is done: loops, blocks, copies, the tile, the threads' shares.

        The text is for reading. It differs by machine, and may change in any release.
        """
        recipe, facts = self._prepared.recipe, {}
        if self.declined:
            facts["declined"] = "\n".join(f"{x}: {why}." for x, why in self.declined)
        if recipe.choice.device != self._out.device:
            facts["transfers"] = (
                "The tensors are on the host, so each run copies the inputs to the "
                "device, and the result back."
            )
        facts |= account_of(recipe.choice, recipe.problem).facts
        return laid_out(f"{self.impl}, into {self._out!r}", facts)

    def assembly(self) -> str:
        """The busiest kernel's inner loops, as :func:`tilebook.simd.assembly` has them.

        On OpenCL it is that kernel's source. The reference says that it has no kernel.
        """
        recipe = self._prepared.recipe
        return Text(account_of(recipe.choice, recipe.problem).assembly())

    def __repr__(self) -> str:
        lines = [f"Plan: {self.impl}, into {self._out!r}"]
        lines += [f"inner loop: {self.inner_loop}"] if self.inner_loop else []
        lines += [f"{name} declined: {why}" for name, why in self.declined]
        return "\n  ".join(lines)

    def _like_planned(self, arguments: tuple[Any, ...]) -> Request:
        names = self._form.inputs
        if len(arguments) != len(names):
            raise TypeError(
                f"run takes {' and '.join(names)} or nothing, but got "
                f"{len(arguments)} arguments."
            )
        replaced = self._arguments | dict(zip(names, arguments, strict=True))
        request = self._form.request(**replaced)
        inputs = request.operands = [asarray(x) for x in request.operands]
        if len(inputs) != len(self._inputs):
            raise ValueError(
                f"run got {len(inputs)} tensors, but the plan was made for "
                f"{len(self._inputs)}. Make a new plan."
            )
        for number, (x, planned) in enumerate(zip(inputs, self._inputs, strict=True)):
            if x._kind is not planned._kind and not (
                (x.dtype, x.device) == (planned.dtype, planned.device)
                and x.layout.same_memory(planned.layout)
            ):
                raise ValueError(
                    f"input {number} is {x!r}, but the plan was made for {planned!r}. "
                    "Reorder it, or make a new plan."
                )
        return request


def plan(primitive: Callable[..., Tensor], /, *args: Any, **kwargs: Any) -> Plan:
    """Validate a call, choose and compile its implementation, and run nothing.

    Args:
        primitive: Such as :func:`reorder` or :func:`concat`.
        args: The primitive's own arguments.
        kwargs: Its keyword arguments. Without ``out``, the plan allocates one.

    >>> import numpy as np, tilebook as tb
    >>> x = np.zeros((2, 3), "f4")
    >>> p = tb.plan(tb.reorder, x, "ba")
    >>> x[0] = 1, 2, 3
    >>> p.run().data
    array([1., 0., 2., 0., 3., 0.], dtype=float32)
    >>> p.impl
    'numba:tiles'
    """
    if not callable(primitive) or primitive not in _FORMS:
        names = ", ".join(sorted(f"tb.{known.__name__}" for known in _FORMS))
        raise TypeError(f"primitive must be one of {names}, not {primitive!r}.")
    arguments = inspect.signature(primitive).bind(*args, **kwargs)
    arguments.apply_defaults()
    return Plan(_FORMS[primitive], dict(arguments.arguments))
