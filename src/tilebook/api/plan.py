"""Plans: a call that is validated and dispatched once, and run often."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tilebook.api.call import Describe, call, make_recipe, overlap, share_out
from tilebook.api.creation import asarray, is_array, share
from tilebook.api.tensor import Tensor, allocate

_Primitive = TypeVar("_Primitive", bound=Callable[..., Tensor])
_DESCRIBE: dict[Callable[..., Tensor], Describe] = {}


def plannable(describe: Describe) -> Callable[[_Primitive], _Primitive]:
    """Let `plan` take a primitive. Its first parameter is `x`, or the list `xs`; the
    others, but for `out` and `backend`, go to `describe` in their order."""

    def register(primitive: _Primitive) -> _Primitive:
        _DESCRIBE[primitive] = describe
        return primitive

    return register


def listed(xs: Any) -> list[Any]:
    if is_array(xs) or not isinstance(xs, Iterable):
        raise TypeError(
            f"xs must be a list of tensors, not a {type(xs).__name__}. Pass [a, b]."
        )
    return list(xs)


class Plan:
    """A primitive with its arguments, ready to run. :func:`plan` makes one."""

    impl: str
    """The implementation chosen, as ``"backend:name"``."""
    declined: tuple[tuple[str, str], ...]
    """``(implementation, reason)`` for each one that was tried before it."""
    out: Tensor
    """Where every run writes."""

    def __init__(self, describe: Describe, arguments: dict[str, Any]) -> None:
        out, backend = arguments.pop("out"), arguments.pop("backend")
        (self._parameter, first), *options = arguments.items()
        self._describe, self._backend = describe, backend
        self._options = tuple(value for _, value in options)
        self._operands = self._operands_of(first)
        inputs = [asarray(x) for x in self._operands]
        self._kinds = tuple(x._kind for x in inputs)
        shared = None if out is None else share_out(out)
        result = None if out is None else shared or asarray(out)
        self._kernel, kind, choice = make_recipe(
            describe, result and result._kind, backend, self._kinds, *self._options
        )
        self.impl, self.declined = choice.impl, choice.declined
        self.out = result or allocate(kind)
        self._array_to_fill = None if shared else out
        # A run repeats any copy that a call makes. Without one it is just the kernel.
        self._buffers = [x._buffer for x in (self.out, *inputs)]
        self._direct = (
            self._array_to_fill is None
            and all(share(x) for x in self._operands)
            and not any(overlap(x, self.out) for x in inputs)
        )

    def run(self, *inputs: Any) -> Tensor:
        """Run on the planned inputs, as they are now, and return :attr:`out`.

        Args:
            inputs: Other inputs for this run alone, passed as the primitive takes
                them, with the shapes, layouts, types and device of the planned ones.
        """
        if self._direct and not inputs:
            self._kernel(self._buffers)
            return self.out
        operands = self._like_planned(inputs) if inputs else self._operands
        call(self._describe, operands, self.out, self._backend, self._options)
        if self._array_to_fill is not None:
            self._array_to_fill[...] = self.out.__array__()
        return self.out

    def __repr__(self) -> str:
        reasons = (f"\n  {name} declined: {why}" for name, why in self.declined)
        return f"<Plan {self.impl} into {self.out!r}{''.join(reasons)}>"

    def _operands_of(self, argument: Any) -> list[Any]:
        return listed(argument) if self._parameter == "xs" else [argument]

    def _like_planned(self, arguments: tuple[Any, ...]) -> list[Tensor]:
        if len(arguments) != 1:
            raise TypeError(
                f"run takes {self._parameter} or nothing, but got {len(arguments)} "
                "arguments. Pass several inputs as one list."
            )
        inputs = [asarray(x) for x in self._operands_of(arguments[0])]
        if len(inputs) != len(self._kinds):
            raise ValueError(
                f"xs has {len(inputs)} inputs, but the plan was made for "
                f"{len(self._kinds)}. Make a new plan."
            )
        for number, (x, kind) in enumerate(zip(inputs, self._kinds, strict=True)):
            if x._kind is not kind and not (
                (x.dtype, x.device) == (kind.spec.dtype, kind.device)
                and x.layout.same_memory(kind.spec.layout)
            ):
                raise ValueError(
                    f"input {number} is {x!r}, but the plan was made for "
                    f"{asarray(self._operands[number])!r}. Make a new plan."
                )
        return inputs


def plan(primitive: Callable[..., Tensor], /, *args: Any, **kwargs: Any) -> Plan:
    """Validate a call, choose and compile its implementation, and run nothing.

    Args:
        primitive: :func:`reorder`, :func:`concat` or :func:`shuffle`.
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
    if not callable(primitive) or primitive not in _DESCRIBE:
        names = ", ".join(sorted(f"tb.{known.__name__}" for known in _DESCRIBE))
        raise TypeError(f"primitive must be one of {names}, not {primitive!r}.")
    arguments = inspect.signature(primitive).bind(*args, **kwargs)
    arguments.apply_defaults()
    return Plan(_DESCRIBE[primitive], dict(arguments.arguments))
