import opwright
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

extension = CppExtension(
    "outside",
    ["extension.cpp"],
    include_dirs=[opwright.include_dir()],
    extra_compile_args=["-std=c++20"],
)
setup(name="outside", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
