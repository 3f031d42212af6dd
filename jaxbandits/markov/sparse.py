"""Square matrices that store only the moves that can happen."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array

from jaxbandits.core.precision import as_float64
from jaxbandits.core.tracing import array_module, is_traced

_NARROW = 4  # rows of up to this many entries always share a group


class SparseMatrix(eqx.Module):
    """A square matrix whose rows are in groups, each padded with zeros to its longest row.

    Usually there is one group. Where lengths differ widely there are more, so that a few long rows do not
    make all the others long. `np.asarray` gives the dense matrix.

    Attributes:
        rows: for each group, the numbers of its rows, shape [r].
        columns: for each group, the column of each entry, shape [width, r].
        values: for each group, the entries, shape [width, r].
    """

    rows: tuple[Array, ...] = eqx.field(converter=tuple)
    columns: tuple[Array, ...] = eqx.field(converter=tuple)
    values: tuple[Array, ...] = eqx.field(converter=tuple)

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, values: Any, size: int) -> "SparseMatrix":
        """From lists of entries. Only `values` may be traced. Entries at one place are kept apart."""
        order, lengths = np.lexsort((columns, rows)), np.bincount(rows, minlength=size)
        starts = lengths.cumsum() - lengths
        alike = size * lengths.max() <= max(2 * len(rows), _NARROW * size)
        classes = np.ceil(np.log2(np.maximum(lengths, _NARROW)) / 2) * (not alike)
        xp, groups = array_module(values), []
        for members in (np.flatnonzero(classes == each) for each in np.unique(classes)):
            slots = np.arange(lengths[members].max(initial=1))[:, None]
            entries = order[starts[members] + np.minimum(slots, lengths[members] - 1)]
            padded = xp.where(slots < lengths[members], xp.asarray(values)[entries], 0)
            groups.append((members.astype(np.int32), columns[entries].astype(np.int32), as_float64(padded)))
        return cls(*zip(*groups, strict=True))  # type: ignore[arg-type]

    @classmethod
    def from_matrix(cls, matrix: Any) -> "SparseMatrix":
        """The non-zero entries of a square SciPy or NumPy matrix."""
        entries = scipy.sparse.coo_array(matrix, dtype=np.float64, copy=True)
        entries.sum_duplicates()
        entries.eliminate_zeros()
        if not entries.nnz:
            return cls.of(np.zeros(1, int), np.zeros(1, int), np.zeros(1), matrix.shape[0])
        return cls.of(entries.row, entries.col, entries.data, matrix.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        size = sum(len(rows) for rows in self.rows)
        return size, size

    def holding(self, values: Any) -> "SparseMatrix":
        """Other values at the same places, one array for each group."""
        return SparseMatrix(self.rows, self.columns, tuple(values))

    def pick(self, matrix: Any) -> "SparseMatrix":
        """The entries of a dense or SciPy matrix at the places where this one is not zero."""
        if scipy.sparse.issparse(matrix):
            matrix = scipy.sparse.csr_array(matrix)
        xp, picked = array_module(self, matrix), []
        for rows, columns, values in zip(self.rows, self.columns, self.values, strict=True):
            found = matrix[np.broadcast_to(rows, columns.shape).ravel(), np.asarray(columns).ravel()]
            picked.append(as_float64(xp.where(xp.asarray(values) != 0, found.reshape(columns.shape), 0)))
        return self.holding(picked)

    def by_row(self, groups: Any) -> Any:
        """One number for each row, from an array for each group."""
        xp = array_module(self, groups)
        return xp.concatenate(list(groups))[xp.argsort(xp.concatenate(self.rows))]

    def toarray(self) -> Any:
        """The dense matrix, in which entries at one place add up."""
        groups = zip(self.rows, self.columns, self.values, strict=True)
        if is_traced(self):
            dense = jnp.zeros(self.shape, self.values[0].dtype)
            for rows, columns, values in groups:
                dense = dense.at[rows[None], columns].add(values)
            return dense
        array = np.zeros(self.shape)
        for rows, columns, values in groups:
            np.add.at(array, (np.asarray(rows)[None], np.asarray(columns)), np.asarray(values))
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.toarray(), dtype)
