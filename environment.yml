# Everything that the scripts need, for people without root:
#
#   conda env create -f environment.yml && conda activate dtpack && scripts/run
#
# A CUDA toolkit on the PATH is used. For conda's own, add cuda-nvcc, cuda-cudart-static,
# cuda-cuobjdump, cuda-profiler-api and nccl.
name: dtpack
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - ccache
  - openmpi 5.*
  - libhwy >=1.0.3
  - dlpack
  - cli11 >=2.1
  # Tests and benchmarks
  - fortran-compiler
  - gtest
  - gmock
  - libboost-devel >=1.74
  - benchmark
  - pkg-config
  - git
  # Lint
  - clang-format-19
  - clang-tools 22.*
  - shellcheck
