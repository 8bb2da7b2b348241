# A toolchain file for Debian's AArch64 cross compiler, whose programs CTest runs under qemu.
# CMAKE_FIND_ROOT_PATH names the folder that holds the other libraries for arm64.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()

# SVE's vectors are wider than NEON's, which shows code that takes them to be the same. Emulating
# pointer authentication would slow every call.
set(CMAKE_CROSSCOMPILING_EMULATOR
  qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu max,sve-default-vector-length=32,pauth=off)
