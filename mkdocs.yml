site_name: ynnviz
strict: true
use_directory_urls: false  # so that a picture's relative path is the same on the site as on GitHub

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - sane_lists
  - toc: {permalink: true}

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Start: README.md
  - Guides:
      - guides/pytorch.md
      - guides/running.md
      - guides/building.md
      - guides/profiling.md
      - guides/quantizing.md
      - guides/comparing.md
      - guides/debugging.md
      - guides/language-models.md
      - guides/schedules.md
      - guides/operators.md
      - guides/threads.md
  - Reference:
      - reference/api.md
      - reference/cli.md
      - reference/glossary.md
      - reference/limits.md
      - reference/benchmarks.md
      - Loading and saving:
          - reference/pytorch-import.md
          - reference/onnx.md
          - reference/tflite.md
          - reference/export.md
          - reference/control-flow.md
          - reference/names.md
          - reference/zoo.md
      - Writing graphs:
          - reference/builder.md
          - reference/operators.md
          - reference/expressions.md
      - Running:
          - reference/runtime.md
          - reference/decoder.md
          - reference/memory.md
          - reference/optimizer.md
          - reference/numerics.md
      - Measuring and drawing:
          - reference/profiles.md
          - reference/explorer.md
          - reference/views.md
      - Shrinking:
          - reference/quantizer.md
          - reference/integer-arithmetic.md
          - reference/sparsity.md
      - Finding faults:
          - reference/debugger.md
          - reference/comparisons.md
      - Loops:
          - reference/directives.md
          - reference/schedule-pictures.md
          - reference/animation.md
          - reference/loop-programs.md
  - Internals:
      - internals/architecture.md
      - internals/walkthrough.md
      - internals/compiler.md
      - internals/contributing.md
      - internals/constructs.md
