"""The settings. The JSON Schema and docs/settings.md are generated from these classes."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from bot.core.backends import ARCH_PATTERN, Backend
from bot.core.patterns import matches
from bot.core.records.results import Override
from bot.core.settings.expected_failures import is_file
from bot.core.terms import Blame, Precision

Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Size = Annotated[int, Meta(ge=0, le=2**31)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Label = Annotated[str, Meta(pattern=r"^[^,\n]{1,50}$")]
Login = Annotated[str, Meta(pattern=r"^@?[\w-]{1,39}$")]
Arch = Annotated[str, Meta(pattern=ARCH_PATTERN)]
Value = bool | int | float | str | list[bool | int | float]


def about(description: str) -> Meta:
    return Meta(description=description)


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """Keys are written with hyphens."""


class RuntimeSettings(Section, frozen=True):
    """Where one backend's libraries are."""

    python: Annotated[str, about("The Python that runs the worker. It needs NumPy. Empty: the bot's own.")] = ""
    prefix: Annotated[str, about("A MIGraphX install or build folder, used in place of the runner's.")] = ""
    commit: Annotated[str, about("The commit of that MIGraphX. Empty: read from its `version.h`.")] = ""
    env: Annotated[dict[str, str | int], about("More environment variables for the worker.")] = {}


class Hub(Section, frozen=True):
    """Filters for `hf-top:N`."""

    tasks: Annotated[list[str], about("Only these pipeline tags, such as `fill-mask`. Empty: all.")] = []
    include: Annotated[list[str], about("Only model names that match one of these globs. Empty: all.")] = []
    files_per_repository: Annotated[Count, about("At most this many ONNX files of a repository.")] = 3


class Limits(Section, frozen=True):
    """What a sweep may use."""

    timeout: Annotated[Positive, about("Seconds for one case. Finding a model's inputs has at least 120.")] = 600
    tiny_timeout: Annotated[
        Positive | None, about("A shorter limit for operator tests and reproducers. Unset: 10, or 180 for a GPU.")
    ] = None
    memory_gb: Annotated[Positive | None, about("Resident memory of one case. Unset: 80% of the machine's.")] = None
    log_kb: Annotated[int, Meta(ge=4, le=4096), about("Log kept for one case: its start and its end.")] = 256
    model_gb: Annotated[Positive, about("Larger models, weights included, are skipped as `too-large`.")] = 10
    disk_gb: Annotated[Positive, about("Downloads kept in the cache. The least recently used go first.")] = 50
    sweep_minutes: Annotated[Positive | None, about("No case starts after this. The rest are `not-run`.")] = None
    network_seconds: Annotated[Positive, about("How long the Hub, or a model's server, may stay silent.")] = 30
    download_minutes: Annotated[Positive, about("Time for downloading one file. Past it: `infrastructure`.")] = 30
    diagnose_seconds: Annotated[Positive, about("Time for diagnosing one failure.")] = 120
    diagnose_minutes: Annotated[Positive, about("Time for all the diagnoses of a sweep.")] = 60
    rest_minutes: Annotated[
        float,
        Meta(ge=0, le=1e9),
        about("Time for testing models past their first defect, and for workarounds. 0: none."),
    ] = 60


class Tolerances(Section, frozen=True):
    """The largest RMS error that passes, as a share of the output's largest magnitude."""

    fp32: Annotated[Positive, about("For 32-bit and 64-bit floats.")] = 1e-3
    fp16: Annotated[Positive, about("For fp16 sweeps, and models that hold 16-bit floats.")] = 8e-2
    bf16: Annotated[Positive, about("For bf16 sweeps.")] = 8e-2
    int8: Annotated[Positive, about("For int8 sweeps.")] = 8e-2
    fp8: Annotated[Positive, about("For fp8 sweeps.")] = 0.15
    quantized: Annotated[Positive, about("For models that round to 8 bits or fewer on the way.")] = 2e-2


class ModelSettings(Section, frozen=True):
    """Overrides for some models. Where several entries match, the later one wins."""

    match: Annotated[str, about("A model name or glob.")]
    dims: Annotated[dict[str, Size], about("Sizes by dimension name.")] = {}
    shapes: Annotated[dict[str, list[Size]], about("Whole shapes by input name.")] = {}
    values: Annotated[dict[str, Value], about("By input name: one value to fill with, or a flat list.")] = {}
    tolerance: Annotated[Positive | None, about("Replaces the tolerance of every precision.")] = None


class UserRule(Section, frozen=True):
    """A normalizing rule. Yours run before the built-in ones."""

    pattern: Annotated[str, Meta(max_length=1000), about("A Python regular expression, searched in the error.")]
    replace: Annotated[str, about("What takes its place. `\\1` is the first group.")] = "<x>"
    reason: Annotated[str, about("Why. `cluster --explain` shows it.")] = ""


class UserSwitch(Section, frozen=True):
    """A pass or a switch to turn off in the search for the pass at fault. Yours are tried before the built-in ones."""

    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]{1,100}$"), about("What issues call it: one word.")]
    env: Annotated[
        dict[str, str | int], about("The variables that turn it off. Empty: it is a pass of that name.")
    ] = {}
    backends: Annotated[list[Backend], about("Only on these. Empty: on all that run MIGraphX.")] = []


class Route(Section, frozen=True):
    """Who and what some issues get. Every condition that is given must hold, by any one of its names or globs."""

    operator: Annotated[list[str], about("The operator at fault, or the one that is missing.")] = []
    file: Annotated[list[str], about("The file of the throw, such as `src/targets/gpu` or `parse_resize.cpp`.")] = []
    backend: Annotated[list[Backend], about("A backend on which it fails.")] = []
    model: Annotated[list[str], about("A model that it blocks.")] = []
    labels: Annotated[list[Label], about("Labels to add.")] = []
    assignees: Annotated[list[Login], about("People to assign.")] = []


class Issues(Section, frozen=True):
    """What is filed, and when it is closed."""

    blames: Annotated[list[Blame], about("Failures with these blames get issues.")] = msgspec.field(
        default_factory=lambda: ["compiler"]
    )
    label: Annotated[Label, about("The label on all of the bot's issues: up to 50 characters, and no comma.")] = (
        "migraphx-triage"
    )
    max_new: Annotated[Size, about("New GitHub issues a run, worst first. A folder has no limit.")] = 20
    clean_sweeps: Annotated[Count, about("Clean sweeps before an issue closes.")] = 1
    flaky_clean_sweeps: Annotated[Count, about("More clean sweeps, on top of those, for a flaky signature.")] = 4
    unnamed_sweeps: Annotated[Count, about("Sweeps before a failure with no known operator is filed.")] = 3
    retire_sweeps: Annotated[Count, about("Sweeps of its lane without evidence before a case is retired.")] = 14
    gone_sweeps: Annotated[
        Count, about("Sweeps that find a model gone, and test others of its source, to retire it.")
    ] = 3
    retire_lane_days: Annotated[Count, about("Days without a sweep before a lane's cases are retired.")] = 90
    bot_accounts: Annotated[list[str], about("Markers count only in issues by these accounts.")] = msgspec.field(
        default_factory=lambda: ["github-actions[bot]"]
    )
    ties: Annotated[dict[str, Count], about("Signature id to the number of an issue that a person filed.")] = {}
    adoption: Annotated[
        Literal["adopt", "suggest", "off"],
        about("What to do with a person's issue about the same defect. `suggest` only links it. `off` reads none."),
    ] = "adopt"
    priority_models: Annotated[list[str], about("Globs of models whose defects rank right after regressions.")] = []
    coverage_checklist: Annotated[
        bool, about("List what is merely unsupported, and seen only in operator tests, in one issue.")
    ] = False
    classify: Annotated[bool, about("Label each issue by its part and its kind.")] = True
    routes: list[Route] = []
    state_branch: Annotated[str, Meta(pattern=r"^\w[\w./-]*$"), about("The ledger's branch.")] = "triage-state"
    templates: Annotated[str, about("A folder of templates that replace the built-in ones of the same name.")] = ""
    source_url: Annotated[str, Meta(pattern=r"^https://[\w./:-]+$"), about("MIGraphX's repository, for links.")] = (
        "https://github.com/ROCm/AMDMIGraphX"
    )
    max_retest_models: Annotated[Count, about("The most models that one `/retest` may run.")] = 25


class BuildSettings(Section, frozen=True):
    """Building commits of MIGraphX, for bisections and pull requests."""

    command: Annotated[str, about("Runs with bash in a work tree of the commit, and installs into `$PREFIX`.")] = ""
    minutes: Annotated[Positive, about("Time for one build. Past it, the build counts as failed.")] = 180
    disk_gb: Annotated[Positive, about("Builds kept in the cache. The least recently used go first.")] = 50
    repository: Annotated[str, about("The git URL of what `/bisect` builds. Empty: the one with the issues.")] = ""
    bisect_regressions: Annotated[bool, about("Bisect each new regression, unasked.")] = False
    bisect_minutes: Annotated[Positive, about("In a workflow, no step of a bisection starts after this.")] = 240
    pull_requests: Annotated[
        bool, about("Let `/retest` build and run a pull request's code on the runner. Read docs/security.md first.")
    ] = False
    pull_request_sources: Annotated[list[str], about("What each pull request runs, beside the reproducers.")] = []


class Settings(Section, frozen=True):
    """Settings of migraphx-triage."""

    sources: Annotated[list[str], about("What to sweep when the command names nothing.")] = []
    exclude: Annotated[list[str], about("Globs of model names to leave out. Their cases are retired.")] = []
    expected_failures: Annotated[
        list[str],
        about("Names or globs of models whose failures are counted, and not filed; or a .py or .txt file of them."),
    ] = []
    max_opset: Annotated[
        Count | None, about("The failures of operator tests with a higher opset are expected, unless they regress.")
    ] = None
    backends: Annotated[list[Backend], about("Empty: the best that works on the machine.")] = []
    precisions: Annotated[list[Precision], Meta(min_length=1), about("Precisions to sweep.")] = msgspec.field(
        default_factory=lambda: ["fp32"]
    )
    dynamic: Annotated[bool, about("Also run each model with its free dimensions as ranges.")] = False
    archs: Annotated[
        list[Arch], about("For GPU backends with no card, as `gfx1100`. Empty: the GPU here, else gfx942.")
    ] = []
    skip_kernels: Annotated[
        bool, about("`migraphx-gpu-compile` runs the passes and writes the kernels, and does not compile them.")
    ] = False
    jobs: Annotated[
        Count | None, about("Cases at once. Unset: what the GPUs allow, or one a core, up to 8 where models are run.")
    ] = None
    cases_per_gpu: Annotated[
        Count | None, about("How many small cases may share a GPU. Unset: the cores for each GPU, up to 8.")
    ] = None
    gpu_checks: Annotated[
        bool, about("On a card, run small cases with MIGraphX's own checks in their kernels: `MIGRAPHX_GPU_DEBUG=1`.")
    ] = False
    sizes: Annotated[
        Literal["auto", "small", "realistic"],
        about("Input sizes. `auto`: realistic for a card or its compiler, else small."),
    ] = "auto"
    export_python: Annotated[str, about("A Python that has optimum-onnx. Empty: the bot installs one.")] = ""
    baseline: Annotated[
        str, about("An earlier build, on which each new reproducer also runs: its prefix, or a commit that was built.")
    ] = ""
    runtimes: Annotated[dict[Backend, RuntimeSettings], about("By backend name.")] = {}
    build: BuildSettings = BuildSettings()
    hub: Hub = Hub()
    limits: Limits = Limits()
    tolerances: Tolerances = Tolerances()
    models: list[ModelSettings] = []
    rules: list[UserRule] = []
    switches: list[UserSwitch] = []
    issues: Issues = msgspec.field(default_factory=Issues)

    def excludes(self, name: str) -> bool:
        return bool(self.exclude) and matches(name, self.exclude)

    def model_patterns(self) -> dict[str, list[str]]:
        """List every pattern of model names, by the key of its setting."""
        return {
            "exclude": self.exclude,
            "expected-failures": [entry for entry in self.expected_failures if not is_file(entry)],
            "models.match": [entry.match for entry in self.models],
            "issues.priority-models": self.issues.priority_models,
            "issues.routes.model": [pattern for route in self.issues.routes for pattern in route.model],
        }

    def override(self, name: str) -> Override:
        """Merge the entries of `models` that match this model. The result is empty if none does."""
        override = Override()
        for entry in self.models:
            if matches(name, [entry.match]):
                override = Override(
                    dims=override.dims | entry.dims,
                    shapes=override.shapes | entry.shapes,
                    values=override.values | entry.values,
                    tolerance=entry.tolerance or override.tolerance,
                )
        return override
