"""Views of one shape on two ranks, whose strides differ."""

from .frameworks import NumPy, model_dtype
from .views import of_kind, scattered


def shape_of(kind):
    return of_kind(NumPy(), kind).shape


def pair(comm, framework, kind, dtype, kind_on=0, seed=0):
    """This rank's sample, and both ranks' values. Rank `kind_on` has the view of that kind."""

    def sample(rank, framework, dtype):
        if rank == kind_on:
            return of_kind(framework, kind, dtype, seed + rank)
        return scattered(framework, shape_of(kind), dtype, seed + rank)

    models = [sample(rank, NumPy(), model_dtype(dtype)).model for rank in range(2)]
    return sample(comm.rank, framework, dtype), models
