// The examples of c-api.md.
#include <dtpack/dtpack.h>
#include <stdio.h>

int main(void) {
  enum { rows = 3, columns = 2 };
  double grid[rows * columns] = {1, 2, 3, 4, 5, 6};
  double buffer[rows] = {0};
  dtpack_stream stream = NULL;

  // [doc]
  dtpack_type* column = NULL;
  dtpack_view *source = NULL, *packed = NULL;
  if (dtpack_type_vector(rows, 1, columns, dtpack_basic_type(DTPACK_FLOAT64), &column) ||
      dtpack_view_create(grid, column, 1, NULL, &source) ||
      dtpack_view_bytes(buffer, sizeof buffer, NULL, &packed) ||
      dtpack_pack(source, packed, DTPACK_OPTIONS(dtpack_move_options, .stream = stream), NULL)) {
    fprintf(stderr, "%s\n", dtpack_last_error());
  }
  dtpack_view_free(packed);
  dtpack_view_free(source);
  dtpack_type_free(column);
  // [/doc]
  return buffer[0] == 1 && buffer[1] == 3 && buffer[2] == 5 ? 0 : 1;
}
