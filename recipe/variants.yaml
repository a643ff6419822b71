cxx_compiler_version: ["15"]
c_stdlib: [sysroot]
# The oldest glibc that the packages run on, which is that of RHEL 8.
c_stdlib_version: ["2.28"]
cuda_compiler: [cuda-nvcc]
cuda_compiler_version: ["13.0"]
