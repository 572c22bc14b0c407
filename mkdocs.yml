site_name: ogive
site_description: Exact statistics of tensors, datasets and checkpoints, and preprocessing for training
site_dir: build/site
use_directory_urls: false # So that the pages open from the disk, without a server.
exclude_docs: |
  *.py
  __pycache__/

extra_css: [site.css]
theme:
  name: material
  font: false # The site fetches nothing from other hosts.
  features: [navigation.footer, navigation.sections, navigation.tabs, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

# `mkdocs build --strict` fails on any of these.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/public_api.py]
            filters: public
            group_by_category: false
            inherited_members: true
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Normalise a dataset:
          - Images: how-to/images.md
          - Speech: how-to/speech.md
          - CT and MRI volumes: how-to/medical.md
          - Satellite scenes: how-to/satellite.md
          - Robot recordings: how-to/robots.md
          - Tables: how-to/tables.md
      - Weigh and group:
          - Climate data by area: how-to/climate.md
          - A median composite: how-to/composite.md
      - Work with a model:
          - Feed a training loop: how-to/training.md
          - Speed up a torchvision program: how-to/torchvision.md
          - Prune a model: how-to/pruning.md
          - Calibrate a model: how-to/calibration.md
      - Measure large data: how-to/large-data.md
      - Measure a dataset that grows: how-to/growing.md
      - Port from another library: how-to/porting.md
  - Reference:
      - Measuring:
          - Statistics: reference/statistics.md
          - Masks, weights and groups: reference/weights.md
          - Streams and meters: reference/streams.md
          - Memory and Dask: reference/memory.md
          - The stats file: reference/stats-file.md
          - Saved states: reference/state-file.md
      - Reading data:
          - Files: reference/files.md
          - Archives: reference/archives.md
          - Remote data: reference/remote.md
          - Images: reference/images.md
          - Rasters and video: reference/rasters.md
          - Audio: reference/audio.md
          - Arrays and checkpoints: reference/arrays.md
          - Volumes: reference/volumes.md
          - Tables: reference/tables.md
          - Frames, xarray and lazy arrays: reference/labelled-data.md
      - Preprocessing:
          - Pipelines: reference/pipelines.md
          - Operators: reference/operators.md
          - Indexing and shapes: reference/shapes.md
          - Conditionals: reference/conditionals.md
          - Reductions: reference/reductions.md
          - Random numbers and affine matrices: reference/random.md
          - Warps: reference/warps.md
          - Filters: reference/filters.md
          - Colour and pasting: reference/colour-and-pasting.md
          - Automatic augmentation: reference/auto-augment.md
          - Boxes: reference/boxes.md
          - Masks and objects: reference/segmentation.md
      - Readers for pipelines:
          - Your own dataset, and Parquet: reference/own-data.md
          - Arrays and single files: reference/array-readers.md
          - WebDataset and TFRecord: reference/shard-readers.md
          - COCO: reference/coco.md
          - Speech manifests: reference/speech-manifests.md
          - Video: reference/video-readers.md
      - Commands:
          - Command line: command-line.md
          - The HTML report: reference/report.md
          - Pruning: reference/pruning.md
          - Exports: reference/exports.md
      - Other libraries:
          - PyTorch and Ignite: reference/torch.md
          - CUDA: reference/cuda.md
          - DALI: dali.md
          - torchvision's transforms: reference/torchvision.md
          - torchvision's datasets and DataLoader: reference/torchvision-loader.md
          - Paddle and Caffe2: reference/compat.md
      - Python API:
          - ogive: api/ogive.md
          - ogive.fn: api/fn.md
          - ogive.torch: api/torch.md
          - ogive.ignite: api/ignite.md
          - ogive.compat: api/compat.md
          - ogive.compat.dali: api/dali.md
          - ogive.compat.torchvision: api/torchvision.md
  - Internals:
      - Architecture: architecture.md
      - Writing a CPU kernel: kernels.md
      - Performance: performance.md
      - Operator performance: operator-performance.md
      - Network traffic on a cluster: size.md
