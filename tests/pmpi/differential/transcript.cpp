#include "transcript.hpp"

#include <cstdio>
#include <utility>

namespace dtpack::differential {
namespace {

std::FILE* transcript = nullptr;
std::string line_label;
int handler_runs = 0;

void note_error(MPI_Comm* comm, int* code, ...) {
  char name[MPI_MAX_OBJECT_NAME] = "";
  int length = 0;
  MPI_Comm_get_name(*comm, name, &length);
  note(text("the error handler of ", name, " ran with class ", error_class(*code)));
  ++handler_runs;
}

}  // namespace

void open_transcript(const std::string& path) {
  transcript = std::fopen(path.c_str(), "w");
  if (transcript != nullptr) return;
  std::perror(path.c_str());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

void label_lines(std::string label) { line_label = std::move(label); }

void note(std::string_view line) {
  std::fputs(text(line_label, ": ", line, "\n").c_str(), transcript);
  std::fflush(transcript);
}

int note_failure(int code) {
  if (code != MPI_SUCCESS) note(text("it failed with class ", error_class(code)));
  return code;
}

int error_class(int code) {
  int found = MPI_ERR_UNKNOWN;
  MPI_Error_class(code, &found);
  return found;
}

void note_errors_of(MPI_Comm comm, const char* name) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(note_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  MPI_Comm_set_name(comm, name);
}

int errors_raised() { return handler_runs; }

}  // namespace dtpack::differential
