# yaml-language-server: $schema=../docs/settings.schema.json
sources:
  - onnx-ops
  - onnx-ops-frozen
  - hf-top:100
  # - fuzz:2000 # new generated models each night, in the time that the others leave
precisions: [fp32] # add fp16, bf16, int8 and fp8 as your GPU hours allow

limits:
  model-gb: 4
  disk-gb: 50
  sweep-minutes: 300 # below the sweep job's timeout-minutes, so that it ends by itself

issues:
  coverage-checklist: true # what is merely unsupported, and only in operator tests, shares one issue

# Only for a model whose inputs the bot cannot work out. Its log gives the entry to paste.
# models:
#   - match: my-org/my-model
#     dims: {sequence_length: 16}

# For /bisect, and for /retest on a pull request. Read the project's docs/security.md before you allow the second.
# build:
#   command: >-
#     rbuild build -d "${XDG_CACHE_HOME:-$HOME/.cache}/migraphx-dependencies" -B build
#     -DGPU_TARGETS=gfx942 -DCMAKE_INSTALL_PREFIX="$PREFIX" && cmake --install build
#   bisect-regressions: true
#   pull-requests: true
#   pull-request-sources: [onnx-ops]
