# Runs clang-format, ruff, mypy, actionlint and clang-tidy.
use_environment
build
files() { git ls-files --cached --others --exclude-standard -z "$@"; }

files '*.hpp' '*.h' '*.c' '*.cpp' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
ruff check
ruff format --check
if command -v actionlint >/dev/null; then actionlint; else echo "Skipped actionlint: it comes from conda-forge."; fi

check_types() {
  mypy
  for folder in benchmarks scripts examples examples/*/ examples/starter/my_ops; do
    if compgen -G "$folder/*.py" >/dev/null; then
      MYPYPATH=python:examples:examples/whisper:examples/llama mypy "${folder%/}"/*.py
    fi
  done
}
check_types & # It uses one core.
types=$!
python scripts/tidy.py build/dev
wait $types
