# Builds the examples and runs each, from Python and from C++.
use_environment
build examples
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

heading whisper
python examples/whisper/main.py

heading llama
python examples/llama/generate.py
heading "an op in Python"
python examples/python_op/swish.py
