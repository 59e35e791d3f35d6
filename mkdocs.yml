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
  - Caption photos:
      - docs/captioning.md
      - docs/checking.md
      - docs/explaining.md
  - Name your own things: docs/names.md
  - Train on your own:
      - Tutorial: docs/tutorial.md
      - docs/caption-files.md
      - docs/preparing.md
      - docs/training.md
      - docs/few-photos.md
      - docs/scoring.md
      - docs/scaling.md
  - Ship it:
      - docs/exporting.md
      - docs/serving.md
  - Use it from Keras: docs/python.md
  - Understand the models:
      - docs/models.md
      - docs/results.md
      - docs/benchmarks.md
      - docs/architecture.md
  - Look it up:
      - docs/reference.md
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
