"""Functions that only kernels call, which compile sooner than Numba's own.

Numba optimizes each function, and makes machine code of it, before its caller does both
again. A *subroutine* is only typed and turned into IR, and its kernel does the rest. It
may use loops, tuples and `simd`, but no closures, no `with` and no arrays of its own.

A subroutine can take a *known* record, such as a `Micro`. It is then compiled once for
each value of that record, whose fields are constants in it: they can size a vector, and
an `if` on one leaves only one branch.
"""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from typing import Any, TypeVar

from numba import types
from numba.core import (
    codegen,
    compiler,
    compiler_machinery,
    ir,
    ir_utils,
    typed_passes,
    untyped_passes,
)
from numba.core.imputils import lower_constant
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model, typeof_impl

from tilebook.simd._numba_types import TileType, VectorType

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Known(types.Type):  # type: ignore[misc]
    """The type of one value of a record, which so takes no room in the kernel."""

    def __init__(self, value: Any) -> None:
        self.value = value
        digest = sha256(repr(value).encode()).hexdigest()[:16]
        super().__init__(f"{type(value).__name__}_{digest}")


register_model(Known)(models.OpaqueModel)
lower_constant(Known)(lambda context, *_: context.get_dummy_value())


def known(*classes: type) -> None:
    """Compile records of these classes into the subroutines that are given them."""
    for each in classes:
        typeof_impl.register(each)(lambda value, context: Known(value))


def subroutine(function: _Function) -> _Function:
    """Let kernels call this function."""

    def result(*given: Any) -> Any:
        return translated(function, given).signature.return_type

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = translated(function, signature.args)
        context.add_linking_libs([code.library])
        return context.call_internal(builder, code.fndesc, signature, values)

    define(function, result, call)
    return function


def define(
    function: Any, result: Callable[..., Any], lower: Callable[..., Any]
) -> None:
    """`result` gives the type of a call from those of its arguments."""

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            plain = tuple(map(types.unliteral, arguments))
            return None if keywords else result(*plain)(*plain)

    templates.infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lower)


@cache
def translated(function: Any, given: tuple[Any, ...]) -> Any:
    """Numba's result for arguments of these types. Its library holds only IR."""
    flags, target = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    # A call would take vectors out of their registers. Others are up to LLVM.
    flags.forceinline = any(isinstance(x, Known | TileType | VectorType) for x in given)
    library = _Unoptimized(target.codegen(), function.__name__)
    return compiler.compile_extra(
        cpu_target.typing_context,
        target,
        function,
        given,
        None,
        flags,
        {},
        library,
        _FewPasses,
    )


class _Unoptimized(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _ReadKnownFields(compiler_machinery.FunctionPass):  # type: ignore[misc]
    """Replace `micro.dot.lanes` and the like by their values."""

    _name = "tilebook_read_known_fields"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        given = zip(state.func_ir.arg_names, state.args, strict=True)
        values = {name: x.value for name, x in given if isinstance(x, Known)}
        for line in (
            x for at in sorted(blocks) for x in blocks[at].find_insts(ir.Assign)
        ):
            read = line.value
            if getattr(read, "op", "") == "getattr" and read.value.name in values:
                value = getattr(values[read.value.name], read.attr)
                values[line.target.name] = value
                line.value = ir.Global(read.attr, value, read.loc)
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return True


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _RewriteSimd(typed_passes.NopythonRewrites):  # type: ignore[misc]
    """Of Numba's rewrites only those of `simd` matter, such as its mark on a loop."""

    _name = "tilebook_rewrite_simd"

    def run_pass(self, state: Any) -> bool:
        kinds = state.typemap.values()
        has_vectors = any(isinstance(x, TileType | VectorType) for x in kinds)
        return has_vectors and bool(super().run_pass(state))


class _FewPasses(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler_machinery.PassManager("subroutine")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            _ReadKnownFields,
            untyped_passes.DeadBranchPrune,
            typed_passes.NopythonTypeInference,
            _RewriteSimd,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(each)
        passes.finalize()
        return [passes]
