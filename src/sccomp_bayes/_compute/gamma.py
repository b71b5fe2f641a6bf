"""Gamma draws for kernels, from the C function that NumPy exports for such use. numba's would need compiling."""

import ctypes
from importlib import import_module
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# NumPy's `bitgen_t`, by numba's names. Its last field, for raw bits, is one that no distribution uses.
_BITGEN = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double", "fnptr_next_uint64")
# Stored kernels find the function by a name, as its address differs in each process.
_SYMBOL = "sccomp_bayes_standard_gamma"
_NUMPY = ctypes.CDLL(import_module("numpy.random._generator").__file__)
binding.add_symbol(_SYMBOL, ctypes.cast(_NUMPY.random_standard_gamma, ctypes.c_void_p).value)


def _call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    rng = cgutils.create_struct_proxy(signature.args[0])(context, builder, arguments[0])
    bits = cgutils.create_struct_proxy(types.npy_bitgen)(context, builder, rng.bit_generator)
    bitgen = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, [getattr(bits, name) for name in _BITGEN]))
    function_type = ir.FunctionType(ir.DoubleType(), [bitgen.type, ir.DoubleType()])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, _SYMBOL), [bitgen, arguments[1]])


standard_gamma: Any = intrinsic(lambda _, rng, shape: (types.float64(rng, types.float64), _call))
"""`rng.standard_gamma(shape)`."""
