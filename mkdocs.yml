site_name: unlearnlab
site_description: Find out whether a machine unlearning method really forgets.
site_dir: build/site
use_directory_urls: false
exclude_docs: _generate/
hooks: [docs/_generate/hooks.py]
watch: [examples]

theme:
  name: material
  font: false  # the theme would fetch its fonts from another host
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
extra_css: [style.css]
extra:
  generator: false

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
      # Anchors as a git host makes them, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-audit.md
      - tutorials/own-method.md
      - tutorials/erasure.md
  - How-to guides:
      - how-to/install.md
      - how-to/studies.md
      - Data:
          - how-to/tables.md
          - how-to/images.md
          - how-to/synthetic-data.md
          - how-to/twin.md
          - how-to/forgetting.md
      - Your own model:
          - how-to/own-code.md
          - how-to/own-training.md
          - how-to/scores.md
          - how-to/one-run.md
          - how-to/examples.md
      - Experiments:
          - how-to/tuning.md
          - how-to/metrics.md
          - how-to/comparisons.md
          - how-to/privacy.md
      - Erasure:
          - how-to/erasure.md
          - how-to/erasure-methods.md
          - how-to/erasure-models.md
          - how-to/erasure-pipeline.md
          - how-to/receipts.md
          - how-to/serving.md
          - how-to/erasure-operations.md
      - how-to/service.md
      - how-to/upgrading.md
  - Reference:
      - reference/glossary.md
      - reference/study-keys.md
      - reference/methods.md
      - reference/attacks.md
      - reference/metrics.md
      - reference/presets.md
      - reference/service-keys.md
      - reference/commands.md
      - reference/python.md
      - reference/results.md
      - reference/limits.md
      - reference/bibliography.md
  - Explanation:
      - explanation/audit.md
      - explanation/audit-methods.md
      - explanation/red-team.md
      - explanation/methods.md
      - explanation/class-clown.md
      - explanation/twin-report.md
      - explanation/other-tools.md
      - Findings:
          - explanation/leaderboard.md
          - explanation/twin-experiment.md
          - explanation/reproduction.md
          - explanation/cifar10.md
      - Inside:
          - explanation/architecture.md
          - explanation/kernel.md
          - explanation/performance.md
