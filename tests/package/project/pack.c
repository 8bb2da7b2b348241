#include <dtpack/dtpack.h>
#include <stdio.h>

int main(void) {
  int32_t data[] = {1, 2, 3, 4, 5};
  int32_t buffer[3] = {0};
  dtpack_type* type = NULL;
  dtpack_view* source = NULL;
  dtpack_view* packed = NULL;
  if (dtpack_type_parse("vector(3,1,2,int32)", &type) ||
      dtpack_view_create(data, type, 1, NULL, &source) ||
      dtpack_view_bytes(buffer, sizeof buffer, NULL, &packed) ||
      dtpack_pack(source, packed, NULL, NULL)) {
    puts(dtpack_last_error());
  }
  printf("%d %d %d\n", buffer[0], buffer[1], buffer[2]);
  dtpack_view_free(packed);
  dtpack_view_free(source);
  dtpack_type_free(type);
}
