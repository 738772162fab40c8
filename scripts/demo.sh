# Builds the examples and runs each. --models adds two pretrained models, which it downloads.
if [[ $* != "" && $* != --models ]]; then
  echo "usage: ./dev demo [--models]" >&2
  exit 2
fi
use_environment
build examples python_package
heading() { printf '\n== %s\n' "$1"; }

for name in addition matmul attention; do
  heading "$name"
  python "examples/$name/main.py"
  "build/dev/bin/example_$name"
done

heading grayscale
python examples/grayscale/main.py
python -c 'import skimage; skimage.io.imsave("build/dev/cat.ppm", skimage.data.chelsea())'
build/dev/bin/example_grayscale build/dev/cat.ppm build/dev/gray.pgm

heading training
python examples/training/main.py

heading wave
python examples/wave/main.py build/dev/wave.png

heading "an op in Python"
python examples/python_op/swish.py

if [[ $* == --models ]]; then
  heading whisper
  python examples/whisper/main.py
  heading llama
  python examples/llama/generate.py
fi
