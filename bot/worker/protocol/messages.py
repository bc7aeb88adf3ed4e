"""The requests that a worker serves, and their replies. Times are in nanoseconds and sizes in bytes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

Reply = TypeVar("Reply")


class Request(Generic[Reply]):
    """A subclass names the type of its reply, as in `class Describe(Request[list[Description]])`."""

    def reply_type(self) -> Any:
        return vars(type(self))["__orig_bases__"][0].__args__[0]


@dataclass(frozen=True)
class Fault:
    """Takes the place of a reply when a request fails, usually because the benchmark's code raised."""

    cause: str  # A one-line summary of the error.
    output: str = ""  # The traceback, or the end of the log if the worker died.
    skipped: bool = False
    # True if the GPU ran out of memory. The other side's worker may be the cause, because both use the same GPU.
    out_of_memory: bool = False
    fatal: bool = False  # The worker cannot serve further requests.


class SuiteFile(NamedTuple):
    suite: str  # The suite's folder, relative to the tree or absolute.
    path: str  # Relative to `suite`.


@dataclass(frozen=True)
class InlineCode:
    """A case from `--stmt` and `--setup`, or the one that times an import."""

    statement: str
    setup: str = ""
    device: str = "cpu"
    imports: str = ""  # A module to import when the code is loaded, as a suite's file would.


Origin = SuiteFile | InlineCode


class Mode(str, Enum):
    """How a forward case of operator_benchmark runs."""

    EAGER = "Eager"
    JIT = "JIT"
    COMPILE = "Compile"


class Toggle(str, Enum):
    """A mode that users switch, and that can lead a call into another branch."""

    DETERMINISTIC = "deterministic"
    GRADIENTS = "grad"
    TRAINING = "training"


@dataclass(frozen=True)
class Growth:
    """How to rebuild a call that was recorded from a unit test."""

    sizes: tuple[int, ...]  # A value for each of the call's extents.
    new_values: bool = True  # Give grown tensors new values, instead of only repeating the test's.
    switches: bool = False  # Apply the global settings of torch that the test had changed.
    toggle: Toggle | None = None  # Switch this mode to the opposite of what it would be.


@dataclass(frozen=True)
class Address:
    """Where a worker finds a case."""

    origin: Origin
    # Identifies the case by its label and parameters. Its place in the file is not used, as that may differ between the
    # sides. It is empty if the origin has only one case.
    key: str = ""
    # The case's index among similar cases. It is used when `key` finds nothing, which can happen if a parameter prints
    # differently on the two sides.
    position: str = ""
    variant: int = 0  # The index of this case among those that one definition produces.
    mode: Mode = Mode.EAGER
    timeout: float = 0  # The seconds that the case asks for. It gets them if the setting is lower.
    growth: Growth | None = None  # Set for a recorded call.


@dataclass(frozen=True)
class Description:
    address: Address
    name: str
    family: str  # The case's name, with the parameters left out.
    parameters: dict[str, str]
    tags: list[str]
    device: str
    # A digest of the case's code and parameters. Renaming or reformatting the benchmark does not change it.
    fingerprint: str
    # False if `name` is only a guess and the case may have variants. A `Resolve` request runs the set-up to find out.
    resolved: bool = True
    # The name that PyTorch's operator_benchmark would print. None for other kinds of case.
    upstream_name: str | None = None
    backward: bool = False
    # Like `fingerprint`, but it ignores identifiers, so it stays the same when the project renames something that the
    # case uses.
    outline: str = ""
    tracks: bool = False  # The case returns a number to show, and is not timed.


@dataclass(frozen=True)
class TreeConfig:
    """The copy of the project that a worker runs in."""

    path: str
    label: str  # Distinguishes this tree from the run's other trees.
    project: str  # The folder to run in, relative to `path`.
    import_roots: tuple[str, ...]  # The folders that hold top-level packages, relative to `path`.
    packages: frozenset[str]  # The names of the project's top-level packages and modules.
    definitions: tuple[str, ...]  # The files and folders that belong to the suite.
    pytest_files: dict[str, tuple[str, ...]]  # The suite's pytest files, each with its pytest arguments.
    asv_files: dict[str, str]  # The suite's asv files, each with the folder from which asv's names start.
    path_before: tuple[str, ...]  # Folders to put on `sys.path` ahead of the interpreter's own entries.
    path_after: tuple[str, ...]
    checkout: str  # The user's own checkout. The worker must import the project from `path`, never from here.
    ignored: tuple[str, ...]  # Folders in the checkout that are not part of the project, such as a virtual environment.
    extensions: str  # Where torch builds this tree's C++ extensions.
    build_cache: str
    build_key: str  # A digest of everything besides the sources that affects a build.
    in_place: bool = False  # True if `path` is the user's own folder, not a copy. We must then write nothing to it.


@dataclass(frozen=True)
class Versions:
    python: str
    torch: str


@dataclass(frozen=True)
class Start(Request[Versions]):
    """The first request. It ties the worker to one tree for life."""

    tree: TreeConfig
    temporary_folder: str
    # The path of a file that the worker creates while it compiles. While the file exists, the controller does not
    # enforce its time limit.
    compiling_flag: str
    threads: int | None  # torch's thread count. With None, we keep whatever torch or the project sets.
    seed: int
    cold_caches: bool = False  # If True, start with empty compiler caches, not shared with any other worker.


@dataclass(frozen=True)
class Load(Request[None]):
    """Import a suite's file, unless that is done already."""

    origin: Origin


@dataclass(frozen=True)
class CaseFilter:
    tags: frozenset[str] | None  # A case needs one of these. None accepts any case, as it does for `device`.
    device: str | None

    def accepts(self, tags: Iterable[str], device: str) -> bool:
        return (self.tags is None or not self.tags.isdisjoint(tags)) and self.device in (None, device)


@dataclass(frozen=True)
class HasMoreCases(Request[bool]):
    """Import a suite's file, and say whether it has more than `limit` such cases. Describing them costs far more."""

    origin: Origin
    wanted: CaseFilter
    limit: int


@dataclass(frozen=True)
class BecomeParent(Request[int | None]):
    """From now on, only fork copies of this worker.

    The reply is the memory that the imports took, or None if they have made forking unsafe.
    """

    max_growth: int  # The worker refuses if its imports have added more than this many bytes of resident memory.


@dataclass(frozen=True)
class Describe(Request[list[Description]]):
    origin: Origin


@dataclass(frozen=True)
class Resolve(Request[list[Description]]):
    """Run a case's set-up, to learn its name and its variants."""

    address: Address


@dataclass(frozen=True)
class Imports:
    own: list[str]  # The project's files that the worker imported from its tree.
    # Copies of the project's code that the worker or a subprocess imported, or could import, from outside the tree.
    foreign: list[str]
    shareable: list[str]  # Third-party modules that the common parent may try to import for all workers.
    reserved: list[str]  # The top-level names of which this side has its own version. No parent may import those.
    # The other installed packages that the worker imported. Maps each package's name to one of its files.
    installed: dict[str, str] = field(default_factory=dict)
    snapshot: str = ""  # Tells the revisions apart. The controller fills it in.


@dataclass(frozen=True)
class ListImports(Request[Imports]):
    pass


class Probe(Request[Reply]):
    """An untimed question about a case, such as its peak memory. It is sent inside `RunProbe`."""

    # True if the probe records what happens while the project is imported. It then needs a worker that has not imported
    # the project yet.
    watches_import: ClassVar[bool] = False
    # True if the probe often fails on purpose. Its worker is then kept after an error, as a new one costs an import.
    expects_errors: ClassVar[bool] = False


@dataclass(frozen=True)
class RunProbe(Request[Reply]):
    address: Address
    seed: int
    probe: Probe[Reply]

    def reply_type(self) -> Any:
        return self.probe.reply_type()


class Deferral(IntEnum):
    """How much work a call leaves to its caller. Finishing a higher level also finishes the lower ones."""

    NONE = 0
    CONSUMED = 1  # The call returns an iterator or a future.
    AWAITED = 2  # The call returns something that needs an event loop.


class Clock(Enum):
    OWN = "own"  # Wall time minus the time spent waiting for a core. Valid only if one thread runs at a time.
    TOTAL = "total"  # The processor time of all threads and child processes.
    WALL = "wall"
    GPU = "gpu"  # Wall time, until every GPU has finished.


@dataclass(frozen=True)
class Calling:
    """How to call and time a case. Both sides of a pair get the same options."""

    clock: Clock = Clock.OWN
    collector: bool = False  # Let Python's cycle collector run.
    new_inputs: bool = False  # Change the inputs' values before each call.
    first_call: bool = False  # Do not call the case during `Open`, so that the first block times its very first call.
    # Randomise glibc malloc's mmap threshold first, as a real program's earlier allocations would.
    heap_history: bool = False


@dataclass(frozen=True)
class Footprint:
    """What the first calls of a case showed."""

    input_size: int = 0
    resets: bool = False  # The case's inputs or state must be reset before each call.
    reset_size: int = 0  # The bytes written by each reset.
    deferral: Deferral = Deferral.NONE
    on_gpu: bool = False
    eager: bool = False  # The call returns a finished result, with no deferred work.


@dataclass(frozen=True)
class Open(Request[Footprint]):
    """Set a case up and make its first calls. Until `Close`, the worker serves only the requests below."""

    address: Address
    seed: int
    # True if earlier workers found that calls change nothing that needs a reset. This worker then skips copying the
    # inputs and checking them for changes.
    pure: bool = False
    planted_delay: float = 0  # An artificial slowdown, as a fraction of each call's time.
    calling: Calling = Calling()
    warm: bool = True  # If False, a pure case makes no first call, so its first block is its first call.


class BlockTimes(NamedTuple):
    warm: int  # The total time of the warm-up calls.
    timed: int  # The total time of the timed calls.
    # Like `timed`, but it includes the resets between calls. With `Clock.TOTAL`, it also includes time spent waiting.
    with_resets: int


@dataclass(frozen=True)
class Block(Request[BlockTimes]):
    """Make `warm` calls that refill the processor's caches, and then `timed` calls."""

    warm: int
    timed: int
    # The two sides' footprints combined. A reset pushes data out of the CPU caches, so to be fair, the side with the
    # smaller reset writes extra bytes to match the other.
    footprint: Footprint


@dataclass(frozen=True)
class Move(Request[None]):
    """Put the open case's tensors in other pages of memory, and make one call."""


@dataclass(frozen=True)
class Resources:
    traffic: float | None = None  # The bytes that a call reads and writes, if the benchmark reports them.
    gpu_peak: int = 0
    # For a call on a GPU: how long the CPU takes to queue its kernels, and how long those kernels take to run.
    launch_and_kernels: tuple[float, float] | None = None


@dataclass(frozen=True)
class GetResources(Request[Resources]):
    pass


@dataclass(frozen=True)
class Close(Request[None]):
    pass
