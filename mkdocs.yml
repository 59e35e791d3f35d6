site_name: keras-vscap
site_dir: build/site
use_directory_urls: false # so that the site also opens from a disk
hooks: [scripts/site_hooks.py]
watch: [README.md, CONTRIBUTING.md, keras_vscap, tfrecords_tools]

theme:
  name: readthedocs
  highlightjs: false # it would come from another host; Pygments does its job

nav:
  - Start: README.md
  - Tutorial: docs/tutorial.md
  - Data:
      - docs/caption-files.md
      - docs/photos.md
      - docs/preparing.md
      - docs/importing.md
  - Training:
      - docs/training.md
      - docs/few-photos.md
      - docs/sentences.md
      - docs/scaling.md
      - docs/clusters.md
  - Using a model:
      - docs/captioning.md
      - docs/names.md
      - docs/checking.md
      - docs/confidence.md
      - docs/steering.md
      - docs/scoring.md
      - docs/explaining.md
      - docs/exporting.md
      - docs/web.md
      - docs/phones.md
      - docs/serving.md
  - Python:
      - docs/python.md
      - docs/cells.md
      - docs/extending.md
      - docs/reference.md
  - Models and figures:
      - docs/models.md
      - docs/results.md
      - docs/experiments.md
      - docs/benchmarks.md
  - The project:
      - docs/architecture.md
      - docs/formats.md
      - CONTRIBUTING.md
      - CHANGELOG.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight:
      noclasses: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            members: false # docs/reference.md lists the methods that are public
            heading_level: 3
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
