from collections.abc import Iterator, Sequence
from datetime import timedelta
from os import PathLike
from typing import Any, TypeAlias, TypeVar, final, overload

# An array of any framework, an `indexed` selection of one, or a `View`.
_Array: TypeAlias = Any
# A Type, its text form, or a dtype.
_TypeLike: TypeAlias = Any
# A name such as "sum", or a torch.distributed.ReduceOp.
_Op: TypeAlias = str | Any
# A stream of PyTorch or CuPy, or a cudaStream_t as an integer.
_Stream: TypeAlias = Any
# An offset and a length in packed bytes, where None is all the rest.
_Window: TypeAlias = tuple[int, int | None] | None
_Region: TypeAlias = tuple[_Array, int]
_Message: TypeAlias = _Region | tuple[_Array, int, int]
# Integers, in a sequence or in an array of any framework.
_Sizes: TypeAlias = Sequence[int] | _Array | None
# (array, origin), a list of them, a dict of names to either, or None. A run may omit the origins.
_Boxes: TypeAlias = Any
# An array, a list of them, or a dict of names to either.
_Fields: TypeAlias = Any
# A path, or an mpi4py File.
_File: TypeAlias = str | bytes | PathLike[str] | Any
# Seconds.
_Timeout: TypeAlias = float | timedelta | None
# A Request with `async_op=True`, and otherwise None.
_RequestIfAsync: TypeAlias = Request | Any
_Out = TypeVar("_Out")

__version__: str
features: frozenset[str]
mpi_library: str
any_source: int
any_tag: int
no_peer: int

def device_count() -> int: ...
def release_cached_memory() -> None: ...
@overload
def pack(
    x: _Array,
    out: None = None,
    *,
    wire_dtype: _TypeLike = None,
    window: _Window = None,
    stream: _Stream = None,
    threads: int = 1,
    checked: bool = False,
    disjoint: bool = False,
) -> Any: ...
@overload
def pack(
    x: _Array,
    out: _Out,
    *,
    wire_dtype: _TypeLike = None,
    window: _Window = None,
    stream: _Stream = None,
    threads: int = 1,
    checked: bool = False,
    disjoint: bool = False,
) -> _Out: ...
def unpack(
    buf: _Array,
    y: _Array,
    op: _Op = "replace",
    *,
    wire_dtype: _TypeLike = None,
    window: _Window = None,
    stream: _Stream = None,
    threads: int = 1,
    atomic: bool = False,
    checked: bool = False,
    disjoint: bool = False,
) -> None: ...
def copy(
    src: _Array,
    dst: _Array,
    *,
    convert: bool = False,
    window: _Window = None,
    stream: _Stream = None,
    threads: int = 1,
    checked: bool = False,
    disjoint: bool = False,
) -> None: ...
def accumulate(
    src: _Array,
    dst: _Array,
    op: _Op = "sum",
    *,
    convert: bool = False,
    window: _Window = None,
    stream: _Stream = None,
    threads: int = 1,
    atomic: bool = False,
    checked: bool = False,
    disjoint: bool = False,
    weights: _Array | None = None,
) -> None: ...
def prepare(x: _Array) -> None: ...
def synchronize(stream: _Stream) -> None: ...
def explain(x: _Array | Type) -> Explanation: ...

@final
class Explanation:
    @property
    def plan(self) -> str: ...
    @property
    def host_strategy(self) -> str: ...
    @property
    def device_strategy(self) -> str: ...
    @property
    def table_bytes(self) -> int: ...
    @property
    def route(self) -> str: ...
    @property
    def staging_bytes(self) -> int: ...
    @property
    def staging_memory(self) -> str: ...
    @property
    def shared_memory(self) -> str: ...

@final
class Type:
    def __init__(self, source: _TypeLike) -> None: ...
    @staticmethod
    def parse(text: str) -> Type: ...
    @staticmethod
    def contiguous(count: int, element: _TypeLike) -> Type: ...
    @staticmethod
    def vector(count: int, block_length: int, stride: int, element: _TypeLike) -> Type: ...
    @staticmethod
    def hvector(count: int, block_length: int, stride_bytes: int, element: _TypeLike) -> Type: ...
    @staticmethod
    def indexed(
        lengths: Sequence[int], displacements: Sequence[int], element: _TypeLike
    ) -> Type: ...
    @staticmethod
    def hindexed(
        lengths: Sequence[int], displacements_bytes: Sequence[int], element: _TypeLike
    ) -> Type: ...
    @staticmethod
    def indexed_block(
        block_length: int, displacements: Sequence[int], element: _TypeLike
    ) -> Type: ...
    @staticmethod
    def hindexed_block(
        block_length: int, displacements_bytes: Sequence[int], element: _TypeLike
    ) -> Type: ...
    @staticmethod
    def structure(
        lengths: Sequence[int], displacements_bytes: Sequence[int], members: Sequence[_TypeLike]
    ) -> Type: ...
    @staticmethod
    def subarray(
        sizes: Sequence[int],
        subsizes: Sequence[int],
        starts: Sequence[int],
        element: _TypeLike,
        *,
        order: str = "C",
    ) -> Type: ...
    @staticmethod
    def darray(
        processes: int,
        rank: int,
        sizes: Sequence[int],
        distributions: Sequence[str],
        block_sizes: Sequence[int | None],
        process_grid: Sequence[int],
        element: _TypeLike,
        *,
        order: str = "C",
    ) -> Type: ...
    @staticmethod
    def resized(element: _TypeLike, lb: int, extent: int) -> Type: ...
    @staticmethod
    def dup(element: _TypeLike) -> Type: ...
    @staticmethod
    def from_iov(entries: Sequence[tuple[int, int]], element: _TypeLike = "byte") -> Type: ...
    @staticmethod
    def from_mpi(datatype: Any) -> Type: ...
    def to_mpi(self) -> Any: ...
    @property
    def size(self) -> int: ...
    @property
    def lb(self) -> int: ...
    @property
    def extent(self) -> int: ...
    @property
    def true_lb(self) -> int: ...
    @property
    def true_extent(self) -> int: ...
    @property
    def elements(self) -> int: ...
    @property
    def basic(self) -> Type | None: ...
    def typemap(self, count: int = 1) -> Typemap: ...
    def signature(self, count: int = 1) -> Signature: ...
    def iov(
        self, count: int = 1, *, first: int = 0, limit: int | None = None
    ) -> list[tuple[int, int]]: ...
    def slice(self, offset: int, length: int) -> Type: ...
    def elements_in(self, bytes: int) -> int: ...
    def match(
        self, received: _TypeLike, *, sent_count: int = 1, received_count: int = 1
    ) -> Match: ...

@final
class Typemap:
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> tuple[Type, int]: ...
    def __iter__(self) -> Iterator[tuple[Type, int]]: ...

@final
class Signature:
    @property
    def elements(self) -> int: ...
    def hash(self) -> int: ...
    def __iter__(self) -> Iterator[tuple[Type, int]]: ...

@final
class Match:
    @property
    def common_elements(self) -> int: ...
    @property
    def sent(self) -> Type | None: ...
    @property
    def received(self) -> Type | None: ...
    @property
    def fits(self) -> bool: ...
    @property
    def equal(self) -> bool: ...

@final
class Status:
    @property
    def peer(self) -> int: ...
    @property
    def tag(self) -> int: ...
    @property
    def bytes(self) -> int: ...

@final
class Request:
    def wait(self, timeout: _Timeout = None, stream: _Stream = None) -> Status: ...
    def test(self) -> Status | None: ...
    def cancel(self) -> bool: ...

class GroupLinks:
    def __init__(self, owner: Any, rank: int, /) -> None: ...
    def close(self) -> None: ...

def finish_work_of_groups() -> None: ...

class Comm:
    def __init__(
        self,
        communicator: Any,
        *,
        cuda_aware: bool | None = None,
        agree: bool = True,
        progress_thread: bool = False,
        shared_memory: bool = True,
    ) -> None: ...
    @staticmethod
    def nccl(bootstrap: Any, *, agree: bool = True, progress_thread: bool = False) -> Comm: ...
    @staticmethod
    def from_torch(
        group: Any = None,
        *,
        nccl: bool | None = None,
        agree: bool = True,
        progress_thread: bool = True,
        shared_memory: bool = True,
    ) -> Comm: ...
    @staticmethod
    def from_nccl(handle: int, *, agree: bool = True, progress_thread: bool = False) -> Comm: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def send(
        self,
        tensor: _Array,
        dst: int,
        tag: int = 0,
        *,
        stream: _Stream = None,
        checked: bool = False,
        route: str = "automatic",
    ) -> None: ...
    def recv(
        self,
        tensor: _Array,
        src: int | None = None,
        tag: int = 0,
        *,
        stream: _Stream = None,
        checked: bool = False,
        route: str = "automatic",
        partial: bool = False,
    ) -> Status: ...
    def isend(
        self,
        tensor: _Array,
        dst: int,
        tag: int = 0,
        *,
        stream: _Stream = None,
        checked: bool = False,
        route: str = "automatic",
    ) -> Request: ...
    def irecv(
        self,
        tensor: _Array,
        src: int | None = None,
        tag: int = 0,
        *,
        stream: _Stream = None,
        checked: bool = False,
        route: str = "automatic",
        partial: bool = False,
    ) -> Request: ...
    def sendrecv(
        self,
        tensor: _Array,
        dst: int,
        out: _Array,
        src: int | None = None,
        tag: int = 0,
        *,
        stream: _Stream = None,
        checked: bool = False,
        route: str = "automatic",
        partial: bool = False,
    ) -> Status: ...
    def group(
        self,
        sends: Sequence[_Message],
        receives: Sequence[_Message],
        tag: int = 0,
        *,
        stream: _Stream = None,
        checked: bool = False,
        route: str = "automatic",
        partial: bool = False,
    ) -> list[Status]: ...
    def probe(self, src: int | None = None, tag: int = 0) -> Status: ...
    def iprobe(self, src: int | None = None, tag: int = 0) -> Status | None: ...
    def barrier(
        self, *, async_op: bool = False, stream: _Stream = None, checked: bool = False
    ) -> _RequestIfAsync: ...
    def broadcast(
        self,
        tensor: _Array,
        src: int,
        *,
        async_op: bool = False,
        stream: _Stream = None,
        checked: bool = False,
    ) -> _RequestIfAsync: ...
    def all_reduce(
        self,
        tensor: _Array,
        op: _Op = "sum",
        *,
        wire_dtype: _TypeLike = None,
        reproducible: bool = False,
        async_op: bool = False,
        stream: _Stream = None,
        checked: bool = False,
    ) -> _RequestIfAsync: ...
    def reduce(
        self,
        tensor: _Array,
        dst: int,
        op: _Op = "sum",
        *,
        wire_dtype: _TypeLike = None,
        reproducible: bool = False,
        async_op: bool = False,
        stream: _Stream = None,
        checked: bool = False,
    ) -> _RequestIfAsync: ...
    def reduce_scatter(
        self,
        tensor: _Array,
        out: _Array,
        op: _Op = "sum",
        dim: int = 0,
        sizes: _Sizes = None,
        *,
        wire_dtype: _TypeLike = None,
        reproducible: bool = False,
        async_op: bool = False,
        stream: _Stream = None,
        checked: bool = False,
    ) -> _RequestIfAsync: ...
    def all_gather(
        self,
        tensor: _Array,
        out: _Array,
        dim: int = 0,
        sizes: _Sizes = None,
        *,
        async_op: bool = False,
        stream: _Stream = None,
        checked: bool = False,
    ) -> _RequestIfAsync: ...
    def gather(
        self,
        tensor: _Array,
        out: _Array,
        dst: int,
        dim: int = 0,
        sizes: _Sizes = None,
        *,
        async_op: bool = False,
        stream: _Stream = None,
        checked: bool = False,
    ) -> _RequestIfAsync: ...
    def scatter(
        self,
        tensor: _Array,
        out: _Array,
        src: int,
        dim: int = 0,
        sizes: _Sizes = None,
        *,
        async_op: bool = False,
        stream: _Stream = None,
        checked: bool = False,
    ) -> _RequestIfAsync: ...
    def all_to_all(
        self,
        tensor: _Array,
        out: _Array,
        *,
        split_dim: int = 0,
        concat_dim: int = 0,
        input_split_sizes: _Sizes = None,
        output_split_sizes: _Sizes = None,
        async_op: bool = False,
        stream: _Stream = None,
        checked: bool = False,
    ) -> _RequestIfAsync: ...
    def split(self, color: int | None, key: int = 0) -> Comm | None: ...
    def abort(self) -> None: ...
    def synchronize(self, stream: _Stream) -> None: ...
    def explain(self, tensor: _Array, *, route: str = "automatic") -> Explanation: ...

@final
class Dispatch:
    def __init__(
        self,
        comm: Comm,
        bins: _Array | Sequence[int] | Sequence[Sequence[int]],
        bins_per_rank: int = 1,
        *,
        stream: _Stream = None,
        checked: bool = False,
    ) -> None: ...
    @property
    def counts(self) -> list[int]: ...
    @property
    def rows(self) -> int: ...
    @property
    def _source_rows(self) -> int: ...
    def _flattened(self) -> Dispatch: ...
    def _refuse(self, error: Exception) -> None: ...
    @overload
    def forward(
        self, x: _Array, out: None = None, *, stream: _Stream = None, checked: bool = False
    ) -> Any: ...
    @overload
    def forward(
        self, x: _Array, out: _Out, *, stream: _Stream = None, checked: bool = False
    ) -> _Out: ...
    def backward(
        self,
        y: _Array,
        out: _Out,
        weights: _Array | Sequence[float] | Sequence[Sequence[float]] | None = None,
        *,
        stream: _Stream = None,
        checked: bool = False,
    ) -> _Out: ...

class Exchange:
    def __init__(
        self,
        comm: Comm,
        sends: Sequence[_Region],
        receives: Sequence[_Region],
        op: _Op = "replace",
        *,
        max_scratch_bytes: int = 67108864,
        route: str = "automatic",
        checked: bool = False,
        convert: bool = False,
    ) -> None: ...
    def reversed(self, op: _Op = "replace") -> Exchange: ...
    def run(
        self,
        held: _Boxes = None,
        wanted: _Boxes = None,
        *,
        fields: _Fields = None,
        timeout: _Timeout = None,
        stream: _Stream = None,
    ) -> None: ...
    def start(
        self,
        held: _Boxes = None,
        wanted: _Boxes = None,
        *,
        fields: _Fields = None,
        stream: _Stream = None,
    ) -> None: ...
    def wait(self, timeout: _Timeout = None, stream: _Stream = None) -> None: ...
    def test(self) -> bool: ...

def redistribute(
    comm: Comm,
    held: _Boxes = None,
    wanted: _Boxes = None,
    op: _Op = "replace",
    periods: _Sizes | int = None,
    convert: bool = False,
    *,
    max_scratch_bytes: int = 67108864,
    checked: bool = False,
) -> Exchange: ...
def halo(
    comm: Comm,
    fields: _Fields,
    grid: _Sizes | int = None,
    width: _Sizes | int = 1,
    periodic: Sequence[bool] | bool | None = None,
    corners: bool = True,
    *,
    max_scratch_bytes: int = 67108864,
    checked: bool = False,
) -> Exchange: ...
def write_all(
    comm: Comm,
    x: _Array | None,
    file: _File,
    layout: _TypeLike = None,
    *,
    shape: int | _Sizes = None,
    origin: int | _Sizes = None,
    offset_bytes: int = 0,
    stream: _Stream = None,
    max_scratch_bytes: int = 67108864,
    checked: bool = False,
) -> None: ...
def read_all(
    comm: Comm,
    file: _File,
    out: _Array | None,
    layout: _TypeLike = None,
    *,
    shape: int | _Sizes = None,
    origin: int | _Sizes = None,
    offset_bytes: int = 0,
    stream: _Stream = None,
    max_scratch_bytes: int = 67108864,
    checked: bool = False,
) -> None: ...
