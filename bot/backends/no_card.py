"""The variables through which MIGraphX's GPU compiler is run without a card. Standard library only."""

# The stand-in for the card, in stand_in/, reads these three.
ARCH = "MIGRAPHX_TRIAGE_ARCH"
SKIP_KERNELS = "MIGRAPHX_TRIAGE_SKIP_KERNELS"
KERNEL_CACHE = "MIGRAPHX_TRIAGE_KERNEL_CACHE"
# The emulator reads these as well. The driver would print any that starts with MIGRAPHX_, as unused.
TRANSLATOR = "TRIAGE_TRANSLATOR"  # a shell script
TRANSLATOR_VERSION = "TRIAGE_TRANSLATOR_VERSION"
HEADERS = "TRIAGE_HEADERS"  # a folder for the headers that a build's kernels share
# The worker reads these two.
STAND_IN = "MIGRAPHX_TRIAGE_STAND_IN"  # the path of its library, or of the emulator's
MAY_CROSS_COMPILE = "MIGRAPHX_TRIAGE_MAY_CROSS_COMPILE"

OVER_STAND_IN = {"MIGRAPHX_SET_GEMM_PROVIDER": "rocblas"}  # hipBLASLt asks for a card
OVER_EMULATOR = {
    "MIGRAPHX_DISABLE_MLIR": "1",  # its kernels come only as a card's machine code
    "MIGRAPHX_BENCHMARKING_NRUNS": "1",  # nothing is timed
}

UNKNOWN_ARCH = "Correct --arch or `archs`, or test a newer build."
COMPILER_HINT = "Install a C compiler with its headers and binutils, as with `sudo apt-get install gcc libc6-dev`."
