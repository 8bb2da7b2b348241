// What a rank saw, as lines of text that must be the same with and without the interposer.
#pragma once

#include <mpi.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace dtpack::differential {

/// Joins strings and numbers.
template <class... Parts>
[[nodiscard]] std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      joined += std::to_string(part);
    } else {
      joined += part;
    }
  };
  (append(parts), ...);
  return joined;
}

void open_transcript(const std::string& path);

/// Starts each line from now on with `label`.
void label_lines(std::string label);

/// Writes a line at once, so that the transcript of a rank that dies ends where it did.
void note(std::string_view line);

/// @returns `code`.
int note_failure(int code);

[[nodiscard]] int error_class(int code);

/// Gives `comm` an error handler that notes its runs under `name`, and returns.
void note_errors_of(MPI_Comm comm, const char* name);

/// How often such a handler has run.
[[nodiscard]] int errors_raised();

}  // namespace dtpack::differential
