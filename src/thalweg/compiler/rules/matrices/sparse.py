"""Rules for the product of a sparse matrix of data and a vector."""

from typing import Any

import numpy as np
from scipy import sparse

from thalweg.compiler.arrays.building import as_array
from thalweg.compiler.arrays.rules import Operand, Value, rule
from thalweg.compiler.rules.arguments import inexact, require


@rule(sparse.csr_array.__matmul__, sparse.csr_array.dot)
def product(matrix: Any, vector: Operand) -> Value:
    entries, values = matrix.tocoo(), as_array(inexact(vector))
    is_usual = matrix.ndim == 2 and values.shape == matrix.shape[1:] and entries.nnz
    require(is_usual, "multiplies a sparse matrix by other than a vector")
    require(
        np.result_type(matrix.dtype, values.dtype) == np.float64,
        "takes a sparse product of other than floats",
    )
    terms = entries.data.copy() * values[entries.col.astype(int)]
    return np.bincount(entries.row.astype(int), terms, matrix.shape[0])


rule(sparse.csr_array.__rmatmul__)(lambda matrix, vector: product(matrix.T, vector))
