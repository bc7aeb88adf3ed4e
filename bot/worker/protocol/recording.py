"""Running the project's unit tests to record their calls, and trying those calls at other sizes."""

from dataclasses import dataclass
from enum import Enum

from .messages import Probe, Request
from .reach import Mark

SUFFIX = ".call"  # Ends the name of each file that holds a recorded call.
# A folder beside the recorded calls. It holds a copy of cloudpickle, so that users need not install it.
LIBRARY = "library"


class Quantity(str, Enum):
    DIMENSION = "dimension"  # One dimension of a tensor.
    RANGE = "range"  # The largest value of an integer tensor, plus one.
    NUMBER = "number"  # An integer argument.
    LENGTH = "length"  # The number of items in a list argument.


@dataclass(frozen=True)
class Extent:
    """One of the sizes in a recorded call. Any of them might be made larger."""

    quantity: Quantity
    value: int
    input: int  # The same for all extents of one tensor.
    name: str = ""  # The parameter's name, for a number or a list.
    position: int = 0  # Which of the tensor's dimensions this is.
    rank: int = 0  # How many dimensions the tensor has.


@dataclass(frozen=True)
class SavedCall:
    file: str  # Relative to the folder of recorded calls.
    module: str
    function: str  # With its class, as in "Boxes.overlap".
    extents: list[Extent]


@dataclass(frozen=True)
class Recording:
    """One moment at which a test ran marked code."""

    # Ways to repeat that moment, best first: the call itself, and then the calls that led to it.
    calls: list[SavedCall]
    marks: list[Mark]
    backward: bool  # The test went on to run the backward pass.
    unusual_switches: bool  # The test had changed one of torch's global settings.
    unusual_dtype: bool  # The inputs have double or half precision.
    seconds: float  # How long the call took under the recorder.


@dataclass(frozen=True)
class RecorderSettings:
    marks: frozenset[Mark]
    project_files: frozenset[str]  # Calls are recorded only in these files, which exclude the tests.
    folder: str  # Where to save the calls.
    on_head: bool  # Head's tests may use options that base does not have.


@dataclass(frozen=True)
class CollectTests(Request[list[str]]):
    """List a file's tests by pytest's names, such as "TestBlur::test_shape[cpu]"."""

    settings: RecorderSettings
    file: str


@dataclass(frozen=True)
class TestResult:
    recordings: list[Recording]  # Only those that differ in kind from the worker's earlier ones.
    marks: list[Mark]
    functions: list[tuple[str, str]]  # The file and the name of each of the project's functions that ran.
    failure: str | None  # Why the test failed or was skipped.
    skipped: bool


@dataclass(frozen=True)
class RunTest(Request[TestResult]):
    settings: RecorderSettings
    file: str
    test: str


@dataclass(frozen=True)
class Attempt:
    seconds: float  # The shortest of a few calls. It is rough, and never decides a verdict.
    marks: list[Mark]
    finite: bool  # The result has no NaN and no infinity.


@dataclass(frozen=True)
class TryCall(Probe[Attempt]):
    marks: frozenset[Mark]
    watches_import = expects_errors = True


def is_private(name: str) -> bool:
    """Whether a function's name marks it as a helper. A special method such as `__call__` is public."""
    return name.startswith("_") and not name.endswith("__")


def without_parameters(test: str) -> str:
    """`TestBlur::test_shape[3-cpu]` gives `TestBlur::test_shape`."""
    return test.partition("[")[0]
