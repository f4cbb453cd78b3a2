# The hooks run the tools in .venv, so they have the versions that pyproject.toml asks for. See CONTRIBUTING.md.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter, markdown]
      - id: lint-imports
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^(kernel_gateway/.*\.py|pyproject\.toml)$
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(kernel_gateway/.*\.py|pyproject\.toml)$
        pass_filenames: false
      - id: deno-fmt
        name: deno fmt
        entry: env DENO_NO_UPDATE_CHECK=1 .venv/bin/deno fmt kernel_gateway/typescript
        language: system
        files: ^kernel_gateway/typescript/
        pass_filenames: false
