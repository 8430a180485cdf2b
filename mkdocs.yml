site_name: Thalweg
site_dir: build/site
use_directory_urls: false # So that the site can be read from disk.
theme:
  name: readthedocs
  highlightjs: false

nav:
  - index.md
  - Jobs:
      - fitting.md
      - likelihoods.md
      - odes.md
      - images.md
      - simulators.md
      - designs.md
      - minimising.md
      - cost-models.md
  - Moving:
      - from-scipy.md
      - from-lmfit.md
      - from-paddle.md
      - from-diffevocl.md
  - Reference:
      - api.md
      - what-compiles.md
      - long-runs.md
      - devices.md
      - formats.md
      - benchmarks.md
  - Internals:
      - algorithms.md
      - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools/fence_examples.py]
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_labels: false
            separate_signature: true
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false # One entry may describe several arguments.
              warn_missing_types: false
