# Thins out CMake's compile_commands.json, because clang-tidy checks a file once for each command
# that it finds. nvcc's commands go, which leaves the kernels those of the emulator.

BEGIN { printf "[" }
/^\{/ { entry = "" }
/^ *"command":/ { by_nvcc = / -x cu / }
/^ *"file":/ { file = $0 }
/^\}/ && !by_nvcc && !seen[file]++ { printf "%s\n%s}", kept++ ? "," : "", entry }
{ entry = entry $0 "\n" }
END { print "\n]" }
