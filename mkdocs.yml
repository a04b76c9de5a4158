# The manual as a site. `make docs` builds it with Zensical, which reads MkDocs' configuration.
site_name: rolecall
site_description: Teams of LLM roles that think, act and survive a crash.
docs_dir: build/site-pages  # scripts/site_pages.py fills it from docs/
site_dir: build/site

theme:
  font: false  # the site loads nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

plugins:
  - search:
      # Chinese has no spaces between words, so the last two alternatives index each of its characters.
      separator: '[\s\-_,:!=\[\]()\\"`/，。：；、（）]+|\.(?!\d)|(?=[\u4e00-\u9fff])|(?<=[\u4e00-\u9fff])'

validation:
  links: {not_found: warn, anchors: warn}  # `--strict` makes a warning fail the build

# Only what GitHub renders too.
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - 中文教程: tutorial.zh.md
      - Coming from MetaGPT: metagpt.md
      - Upgrading from 0.1: upgrading.md
  - Guides:
      - One role:
          - Roles: guides/roles.md
          - Tools: guides/tools.md
          - Models: guides/models.md
          - Ways to think: guides/thinking.md
          - Guardrails and hooks: guides/guardrails.md
          - Long-term memory: guides/memory.md
      - Teams and workflows:
          - Teams: guides/teams.md
          - Conversations: guides/conversations.md
          - SOPs: guides/sops.md
          - Waiting for days: guides/waiting.md
      - Making it dependable:
          - Testing: guides/testing.md
          - Pausing and resuming: guides/resuming.md
          - Costs: guides/costs.md
          - Debugging: guides/debugging.md
      - Running it:
          - The command line: guides/command-line.md
          - Serving: guides/serving.md
          - Deploying: guides/deploying.md
      - Ready-made teams:
          - The software company: guides/company.md
          - The data analyst: guides/analyst.md
  - Reference:
      - Names and flags:
          - reference/api.md
          - reference/cli.md
          - reference/command-line.md
      - Roles:
          - reference/roles.md
          - reference/modes.md
          - reference/plans.md
          - reference/memory.md
          - reference/guardrails.md
          - reference/hooks.md
          - reference/extending.md
          - reference/hosting.md
      - Tools and models:
          - reference/tools.md
          - reference/builtin-tools.md
          - reference/mcp.md
          - reference/models.md
          - reference/replies.md
      - Teams and workflows:
          - reference/teams.md
          - reference/leading.md
          - reference/sessions.md
          - reference/sops.md
          - reference/waiting.md
      - Runs:
          - reference/testing.md
          - reference/limits.md
          - reference/journal.md
          - reference/journal-format.md
          - reference/events.md
          - reference/observing.md
          - reference/viewer.md
      - Production:
          - reference/serving.md
          - reference/runner.md
          - reference/deploy.md
          - reference/windows.md
      - Ready-made teams:
          - reference/company.md
          - reference/analyst.md
          - reference/scenarios.md
  - Project:
      - performance.md
      - architecture.md
