// As much of a second MPI library as the interposer looks for.
extern "C" int PMPI_Get_library_version(char* version, int* length) {
  *version = '\0';
  *length = 0;
  return 0;
}
