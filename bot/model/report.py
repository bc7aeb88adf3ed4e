"""The report: one versioned document from which every rendering is made.

Stored reports must open in every later release, so a new field needs a default and no field changes its meaning.
"""

import re
from enum import IntEnum, StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from bot.model.notices import Notice, Topic

FORMAT = 1
MAX_DIFF_WIDTH = 200  # The most characters that a report keeps of a source line.

Positive = Annotated[float, Meta(gt=0)]
Amount = Annotated[float, Meta(ge=0)]
Bytes = Annotated[int, Meta(ge=0, lt=1 << 62)]
Count = Annotated[int, Meta(ge=0, lt=1 << 62)]
Interval = tuple[Positive, Positive]
Definition = Literal["base", "head", "each"]
Statistic = Literal["median", "mean"]


class Verdict(StrEnum):
    REGRESSION = "regression"
    SPEEDUP = "speedup"
    UNCHANGED = "unchanged"
    INCONCLUSIVE = "inconclusive"
    ADDED = "added"
    REMOVED = "removed"
    FAILED = "failed"
    SKIPPED = "skipped"


class Condition(StrEnum):
    """How a case was timed."""

    STEADY = "steady"  # Warmed up, with the configured thread count and the same input in every call.
    # Like STEADY, but timed after many calls, because the ratio of head to base took that long to settle.
    AFTER_CALLS = "after-calls"
    ALL_CORES = "all-cores"
    DEFAULT_ALLOCATOR = "default-allocator"
    NEW_INPUTS = "new-inputs"
    FRESH_OBJECT = "fresh-object"  # The case's setup is repeated before each call.
    FIRST_CALL = "first-call"
    IMPORT = "import"


class Obstacle(StrEnum):
    """Why a measurement could not be finished, although the case runs on both sides."""

    BUSY_MACHINE = "busy-machine"  # Other programs kept the machine too busy for a timing on all cores.
    GPU_MEMORY = "gpu-memory"  # Each side fits in GPU memory alone, but the two do not fit together.


FLAGGED = frozenset({Verdict.REGRESSION, Verdict.SPEEDUP})
COMPARED = FLAGGED | {Verdict.UNCHANGED, Verdict.INCONCLUSIVE}


class Status(IntEnum):
    """A report's outcome, and the exit status of the command that made it."""

    PASSED = 0
    BLOCKED = 1
    INCOMPLETE = 2


class Timings(Struct, frozen=True):
    """What one fresh process measured for one case, in nanoseconds per call."""

    blocks: tuple[float, ...]
    mean: float  # The mean of all calls, including the calls that warm the caches between blocks.
    parent: int  # The id of the process from which this worker was forked. A spawned worker gives its own id.


class Pair(Struct, frozen=True):
    """One observation: a base process and a head process that took turns, block by block."""

    head_first: bool  # Head ran first in this pair.
    calls: int  # Calls made in the timed blocks, counted on the side that made fewer.
    base: Timings
    head: Timings
    long: bool = False  # The pair ran long enough to include rare slow calls, so its mean is meaningful.


class Measurement(Struct, frozen=True):
    """A case's result under one condition."""

    condition: Condition
    verdict: Verdict
    threshold: Positive  # The smallest change that counts under this condition.
    ratio: Positive | None = None
    interval: Interval | None = None
    pairs: int = 0
    base_seconds: Positive | None = None
    head_seconds: Positive | None = None
    cores: int = 1
    after_calls: int = 0  # The number of calls made before timing began.
    obstacle: Obstacle | None = None


class Edit(Struct, frozen=True):
    """How head's edit of a benchmark changed its time. The old and new definitions both run on head's code."""

    verdict: Verdict
    ratio: Positive | None = None
    interval: Interval | None = None
    base_seconds: Positive | None = None
    head_seconds: Positive | None = None


class Acceptance(Struct, frozen=True):
    """A maintainer's acceptance of a slowdown, up to the ratio `up_to`."""

    by: str
    up_to: Positive
    # The most memory that head may use, in bytes: `peak` during a call, and `kept` after each call. Both are None in
    # reports written by version 0.1.0.
    peak: Amount | None = None
    kept: Amount | None = None


class Source(Struct, frozen=True):
    """A line of head's code."""

    file: str  # Relative to the repository root.
    line: Annotated[int, Meta(ge=1)]
    changed: bool = False  # Head added or edited this line.


class Reason(StrEnum):
    """The kinds of cause. Each comment says what `Cause.base` and `Cause.head` hold for that kind."""

    ADDED = "added"  # `head` holds the shape of the operator's input.
    REMOVED = "removed"  # `base` holds the shape of the operator's input.
    REPLACED = "replaced"  # The operators that each side runs.
    CALLS = "calls"  # How often the operator is called.
    LOOP = "loop"  # The operators that each side runs, with their call counts.
    DTYPE = "dtype"
    SHAPE = "shape"
    # The input shapes. Used in place of SHAPE if the largest allocation also doubled or halved.
    INTERMEDIATE = "intermediate"
    LAYOUT = "layout"  # A memory format, or strides.
    ARGUMENT = "argument"
    DISPATCH = "dispatch"  # The operators that the same call runs internally.
    AUTOGRAD = "autograd"  # The number of operations that autograd records.
    GRAPH_BREAK = "graph-break"  # The number of graph breaks. `Cause.subject` is torch.compile's reason.
    RECOMPILE = "recompile"  # The number of recompilations. `Cause.subject` is torch.compile's reason.
    SYNCHRONISATION = "synchronisation"  # The number of waits for the GPU.
    TRANSFER = "transfer"  # The number of copies between devices.
    KERNEL = "kernel"
    # For the slower side, the library function that took the extra time, if there is one. Empty for the other side.
    PYTHON = "python"
    ALLOCATION = "allocation"  # The bytes allocated.
    THREADS = "threads"  # The thread count that the project sets in torch; empty if it sets none.
    # The number of threads that keep running between calls. `Cause.subject` is the name of one of them.
    BACKGROUND = "background"
    PROCESSES = "processes"  # The number of worker processes.
    WORKERS = "workers"  # "yes" for the side on which other threads or processes do part of a call.
    COLLECTIONS = "collections"  # The number of garbage collections per call.
    IMPORT = "import"  # "yes" for the side that imports the module in `Cause.subject`.
    FUNCTION = "function"  # Both empty. `Cause.subject` is a function whose time changed in an import or a first call.
    GRAPHS = "graphs"  # Both empty. torch.compile captured different graphs.
    EDIT = "edit"  # Both empty. We found no specific cause, and can only point to a changed line.


class Cause(Struct, frozen=True):
    reason: Reason
    subject: str = ""  # An operator or a function.
    base: str = ""
    head: str = ""
    seconds: tuple[Amount, Amount] | None = None  # The subject's time per call, on base and on head.
    source: Source | None = None


class Usage(Struct, frozen=True):
    """What an operator does in one call of a case."""

    calls: Amount
    seconds: Amount  # Includes the operators that this operator calls.
    self_seconds: Amount
    flops: Amount = 0
    allocated: Amount = 0  # Bytes.


class Operator(Struct, frozen=True):
    """A row of the operator diff."""

    name: str
    inputs: str  # Dtypes, shapes, unusual strides and arguments.
    base: Usage | None = None
    head: Usage | None = None
    source: Source | None = None


class Explanation(Struct, frozen=True):
    causes: tuple[Cause, ...] = ()  # Largest first. Empty if nothing in the profiles accounts for the change.
    operators: tuple[Operator, ...] = ()  # The operators that differ most.
    omitted: int = 0  # The number of operators left out of `operators`.
    outside: tuple[Amount, Amount] | None = None  # Seconds spent outside operators, on base and on head.
    problem: str | None = None  # Why there are no profiles.


class Memory(Struct, frozen=True):
    """Peak memory of a call in bytes, beyond what was in use before the call."""

    base: Bytes | None
    head: Bytes
    grew: bool = False  # Head's peak exceeded base's by at least the memory threshold, in two measurements.


class Kept(Struct, frozen=True):
    """Memory retained per call, in bytes."""

    base: Bytes
    head: Bytes
    source: Source | None = None


class Difference(Struct, frozen=True):
    """How head's result differs from base's, given the same inputs."""

    part: str  # Such as "result[1]" or "gradient of input 0".
    aspect: Literal["structure", "shape", "dtype", "value"]
    base: str  # For the "value" aspect, `base` and `head` hold the element that differs most.
    head: str
    share: Annotated[float, Meta(ge=0, le=1)] = 1  # The share of the elements that differ.


class Counts(Struct, frozen=True):
    """What one call would ask of a GPU."""

    launches: Count
    synchronisations: Count
    bytes_moved: Bytes
    flops: Count


class GpuCounts(Struct, frozen=True):
    base: Counts
    head: Counts
    # The kinds of wait for the GPU that head does more often than base, such as "item".
    new_synchronisations: tuple[str, ...] = ()
    launches_moved: bool = False  # Head launches at least twice as many kernels as base, or at most half as many.
    source: Source | None = None

    @property
    def is_news(self) -> bool:
        return bool(self.new_synchronisations) or self.launches_moved


class SizeTrial(Struct, frozen=True):
    """Rough times of a recorded call at one size. They come from one process a side, and decide no verdict."""

    size: str  # The largest input's shape, and any other argument that grew.
    base_seconds: Amount
    head_seconds: Amount


class Derivation(Struct, frozen=True):
    """How a case was made from a unit test."""

    test: str  # As pytest names it.
    sizes: tuple[SizeTrial, ...]  # From the test's own size to the size that was timed.
    toggled: str | None = None  # A mode that was switched from the test's own, to reach the changed lines.
    threshold: Positive = 0.10
    negligible: bool = False  # The call is slower by so few microseconds that it does not block.


def without_number(name: str) -> str:
    """The name of a case from a unit test, without the "(2)" that tells one function's calls apart.

    Which calls are timed depends on rough timings, so the numbers may differ in the next run.
    """
    return re.sub(r" \(\d+\)", "", name)


class Case(Struct, frozen=True):
    name: str
    verdict: Verdict
    ratio: Positive | None = None  # Head's time divided by base's time.
    interval: Interval | None = None
    p_value: float | None = None
    pairs: int = 0
    base_seconds: Positive | None = None
    head_seconds: Positive | None = None
    statistic: Statistic = "median"  # The mean is used when the median misses rare slow calls.
    definition: Definition = "base"  # Which side's benchmark code timed both sides. With "each", each side ran its own.
    renamed_from: str | None = None
    dropped: bool = False  # Head's suite no longer contains the case.
    cause: str | None = None  # One line on why the case failed, was skipped, or runs on one side only.
    output: str | None = None  # The stack trace, or the end of the case's output.
    same_on_base: bool = False  # The case failed or was skipped on base too.
    skip_blocks: bool = False  # The case ran on base, and head's code makes it skip.
    edit: Edit | None = None
    accepted: Acceptance | None = None
    family: str = ""  # The name without its parameters.
    parameters: dict[str, str] = {}
    fingerprint: str = ""  # A digest of head's definition of the case, without its name.
    samples: tuple[Pair, ...] = ()
    # One entry per recent baseline, oldest first: the case's time there, divided by its time at the oldest baseline.
    history: tuple[Positive, ...] = ()
    explanation: Explanation | None = None  # Set for a regression, a speedup or memory growth.
    memory: Memory | None = None
    kept: Kept | None = None  # Memory retained per call; set only if head retains more than base.
    memory_blocks: bool = False  # Peak or retained memory grew, and the settings say that this blocks the change.
    difference: Difference | None = None
    random: bool = False  # Base's own results vary from run to run, so the sides' results were not compared.
    origin: Literal["suite", "import", "test"] = "suite"
    condition: Condition = Condition.STEADY  # The condition that gave the verdict, the ratio and the times.
    # The result under every measured condition. Empty if only the steady condition was measured.
    conditions: tuple[Measurement, ...] = ()
    counts: GpuCounts | None = None
    # Head has more GPU synchronisations or far more launches, and the settings say that this blocks the change.
    counts_block: bool = False
    derivation: Derivation | None = None  # Set if the case was made from a unit test.
    is_file: bool = False  # The row stands for a file of the suite that could not be loaded, and not for a case.

    @property
    def negligible(self) -> bool:
        return self.derivation is not None and self.derivation.negligible

    @property
    def newly_failed(self) -> bool:
        return self.verdict is Verdict.FAILED and not self.same_on_base

    @property
    def untouched(self) -> bool:
        """Whether the case was not timed because it runs nothing that changed."""
        return self.verdict is Verdict.UNCHANGED and not self.pairs and self.head_seconds is None

    @property
    def counts_moved(self) -> bool:
        return self.counts is not None and self.counts.is_news

    @property
    def measurement(self) -> Measurement | None:
        """The entry of `conditions` that gave the verdict."""
        return next((entry for entry in self.conditions if entry.condition is self.condition), None)

    @property
    def peak_grew(self) -> bool:
        return self.memory is not None and self.memory.grew

    @property
    def memory_grew(self) -> bool:
        return self.peak_grew or self.kept is not None

    @property
    def is_news(self) -> bool:
        """Whether the case's time, memory, result or counts changed."""
        return self.verdict in FLAGGED or self.memory_grew or self.difference is not None or self.counts_moved


class Tracked(Struct, frozen=True):
    """The numbers that an asv `track_*` benchmark returned. They are shown, and not judged."""

    name: str
    base: float | None  # None if the benchmark failed or was skipped.
    head: float | None


class ChangeKind(StrEnum):
    FUNCTION = "function"
    MODULE = "module"  # Code that runs when its file is imported, such as a constant.
    DATA = "data"
    NATIVE = "native"
    REQUIREMENTS = "requirements"
    DOCUMENT = "document"


class ChangedStatement(Struct, frozen=True):
    """The lines of a statement that head added, edited or removed."""

    first: Count
    last: Count
    measured: bool
    removed: bool = False  # The statement is only on base, so the numbers are those of base's file.


class ChangedCode(Struct, frozen=True):
    """A function, a name or a file that differs between the sides."""

    name: str
    file: str
    # The first changed line. If the cases ran only part of the change, the first changed line that they missed.
    line: Annotated[int, Meta(ge=1)]
    measured: bool  # Timed cases ran all of its changed lines, apart from those that raise errors.
    cases: tuple[str, ...] = ()  # The names of the timed cases that run this code.
    kind: ChangeKind = ChangeKind.FUNCTION
    reason: str | None = None  # Why the unit tests did not measure it either.
    statements: tuple[ChangedStatement, ...] = ()  # Without those that lead to an error.


class DiffLine(Struct, frozen=True):
    sign: Literal["+", "-", " "]
    number: Count  # In base's file for a removed line, and otherwise in head's.
    text: Annotated[str, Meta(max_length=MAX_DIFF_WIDTH)]


class FileDiff(Struct, frozen=True):
    """A file's changed lines, with a few lines around them."""

    file: str
    hunks: tuple[tuple[DiffLine, ...], ...]
    omitted: Count = 0  # The number of lines that were left out to keep the report small.


class Environment(Struct, frozen=True):
    processor: str = ""
    system: str = ""
    python: str = ""
    torch: str = ""
    allocator: str = ""


class Revision(Struct, frozen=True):
    commit: str
    label: str = ""  # The revision as the user named it.
    dirty: bool = False  # True if this is the working tree, with uncommitted changes on top of `commit`.
    environment: Environment = Environment()


class Method(Struct, frozen=True):
    threshold: Positive = 0.03
    # The confidence level of the intervals. A case is tested repeatedly as its pairs come in. This level allows for all
    # of those tests, so it is valid no matter when measuring stopped.
    # This field only labels the intervals. Their width comes from `false_pass_rate`, which applies to each end.
    interval_level: float = 0.90
    false_alarm_rate: float = 0.01  # The allowed share of runs that flag a case although the code did not change.
    # The allowed chance that a case is called unchanged although it changed by exactly the threshold.
    false_pass_rate: float = 0.05
    launcher: str = ""
    memory_threshold: Positive = 0.10


class Shard(Struct, frozen=True):
    """Which part of a split run a report holds."""

    index: int  # Counted from 1.
    count: int
    # A digest of the run's case names and changed files. Shards with different digests cannot be merged.
    suite: str = ""


class Finding(Struct, frozen=True):
    """Cases that changed for one reason."""

    cases: tuple[str, ...]  # The cases' names, largest change first.
    family: str  # Empty if the cases are not all of one family.
    among: int  # How many cases were compared: those of the family, or without one, all.
    # The parameter values that set these cases apart from the rest of their family. Empty if no values do.
    only: dict[str, tuple[str, ...]] = {}


class Report(Struct, frozen=True):
    format: int
    base: Revision
    head: Revision
    cases: tuple[Case, ...]
    method: Method = Method()
    seconds: float = 0.0
    arguments: tuple[str, ...] = ()  # The flags that repeat this run, without the revisions and -k.
    notices: tuple[Notice, ...] = ()
    shard: Shard | None = None
    findings: tuple[Finding, ...] = ()  # Derived from `cases` whenever a report is written, for other programs to read.
    changed_code: tuple[ChangedCode, ...] = ()
    unmeasured_blocks: bool = False  # The settings say to block the change if it has code that no timed case ran.
    tracked: tuple[Tracked, ...] = ()
    diff: tuple[FileDiff, ...] = ()  # Of the source files in `changed_code`.

    @property
    def unmeasured(self) -> list[ChangedCode]:
        return [code for code in self.changed_code if not code.measured]

    @property
    def no_code_changed(self) -> bool:
        """Whether the run ended early, because only documentation changed."""
        return any(notice.topic is Topic.NO_CODE for notice in self.notices)

    def having(self, *verdicts: Verdict) -> list[Case]:
        return [case for case in self.cases if case.verdict in verdicts]

    def with_notices(self, *first: Notice) -> Report:
        return structs.replace(self, notices=(*first, *self.notices))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(notice.text for notice in self.notices if not notice.is_problem)

    @property
    def problems(self) -> tuple[str, ...]:
        return tuple(notice.text for notice in self.notices if notice.is_problem)
