site_name: iree-insight
site_description: Check, explain and tune models that IREE compiles
strict: true
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [iree_insight]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The theme would fetch its fonts from another host.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
            docstring_section_style: list
            extensions: [docs/hooks.py:FencedExamples]
            filters: ["!^_"]
            inherited_members: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Guide:
      - guide/get-started.md
      - guide/check-the-answers.md
      - guide/size-and-memory.md
      - guide/find-the-time.md
      - guide/tune-and-ship.md
      - guide/chat-model.md
      - guide/another-device.md
      - guide/matrix-code.md
      - guide/in-ci.md
  - Reference:
      - Interfaces:
          - reference/api.md
          - reference/command-line.md
          - reference/dashboard.md
          - reference/vscode.md
      - Models:
          - reference/models.md
          - reference/weights.md
          - reference/compilers.md
          - reference/triage.md
      - Analysis:
          - reference/frames.md
          - reference/constants.md
          - reference/memory.md
          - reference/kernels.md
          - reference/findings.md
          - reference/compare.md
          - reference/matrix.md
      - Running and tuning:
          - reference/running.md
          - reference/verify.md
          - reference/tuning.md
          - reference/deploying.md
          - reference/sweeps.md
          - reference/devices.md
          - reference/cost-model.md
      - reference/files.md
      - reference/troubleshooting.md
      - reference/performance.md
      - reference/glossary.md
  - Contributing:
      - contributing/how-it-works.md
      - contributing/extending.md
      - contributing/compatibility.md
      - contributing/upgrading-iree.md
  - CHANGELOG.md
