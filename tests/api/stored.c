// Data as users have stored it. Every later version must read it alike, so entries are only added.
#include <string.h>

#include "check.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/// Each type's bounds, and what it packs from the "a" of `letters`.
static const char letters[] = "ABCDEFGHabcdefghijklmnopqrstuvwxyz";
static const struct {
  const char* text;
  int64_t lb, extent;
  const char* packed;
} types[] = {
    {"contiguous(3,char)", 0, 3, "abc"},
    {"vector(2,1,3,int16)", 0, 8, "abgh"},
    {"hvector(3,2,-4,char)", -8, 10, "abEFAB"},
    {"indexed([1,2],[3,0],int16)", 0, 8, "ghabcd"},
    {"hindexed([2,1],[5,-1],char)", -1, 8, "fgH"},
    {"indexed_block(1,[2,0],int32)", 0, 12, "ijklabcd"},
    {"hindexed_block(2,[3,9],byte)", 3, 8, "dejk"},
    {"struct([1,1],[8,0],[int8,float64])", 0, 16, "iabcdefgh"},
    {"subarray([3,4],[2,2],[1,1],C,char)", 0, 12, "fgjk"},
    {"subarray([3,4],[2,2],[1,1],Fortran,char)", 0, 12, "efhi"},
    {"darray(4,3,[4,6],[block,cyclic],[default,2],[2,2],C,char)", 0, 24, "opuv"},
    {"darray(2,1,[2,4],[none,block],[default,default],[1,2],Fortran,char)", 0, 8, "efgh"},
    {"contiguous(2,resized(dup(int16), lb=-2, extent=5))", -2, 10, "abfg"},
    {"short_int", 0, 8, "abefgh"},
};

static const struct {
  const char* text;
  uint64_t hash;
} signatures[] = {
    {"contiguous(0,int32)", 0},
    {"float32", 0xe34a1ed09841f857},
    {"double_int", 0x6152aad2fffbd925},
    {"contiguous(1000000000,int8)", 0x4a6e23a7eb545213},
    {"contiguous(1000,struct([1,2],[0,8],[int32,float64]))", 0xe73449604451c185},
    {"struct([1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1],"
     "[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0],"
     "[bfloat16,bool,byte,long,unsigned_long,char,complex128,complex256,complex32,complex64,"
     "complex_long_double,double_int,float128,float16,float32,float64,float8_e4m3,float8_e5m2,"
     "float_int,int128,int16,int32,int64,int8,logical128,logical16,logical32,logical64,long_double,"
     "long_double_int,long_int,short_int,two_double,two_float,two_int,uint16,uint32,uint64,uint8,"
     "wchar])",
     0xa9b17f2091ea651d},
};

static const struct {
  const char* text;
  const void* value;
  int64_t size;
  const char* bytes;
} external32[] = {
    {"int16", &(int16_t){-2}, 2, "\xff\xfe"},
    {"uint64", &(uint64_t){0x0102030405060708}, 8, "\1\2\3\4\5\6\7\10"},
    {"long", &(long){-3}, 4, "\xff\xff\xff\xfd"},
    {"wchar", &(wchar_t){0x20ac}, 2, "\x20\xac"},
    {"bfloat16", &(uint16_t){0x3fc0}, 2, "\x3f\xc0"},
    {"float64", &(double){-2.5}, 8, "\xc0\x04\0\0\0\0\0\0"},
    {"complex64", (float[]){1, -2}, 8, "\x3f\x80\0\0\xc0\0\0\0"},
    {"long_double", &(long double){1.5}, 16, "\x3f\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\0"},
    {"two_int", (int32_t[]){1, 256}, 8, "\0\0\0\1\0\0\1\0"},
};

typedef dtpack_error_code Move(const dtpack_view*, const dtpack_view*, const dtpack_move_options*,
                               int64_t*);

static dtpack_type* parsed(const char* text) {
  dtpack_type* type = NULL;
  OK(dtpack_type_parse(text, &type));
  return type;
}

/// Whether `pack` gives the `size` bytes that are `expected`.
static int packs(Move* pack, const void* data, const dtpack_type* type, const char* expected,
                 int64_t size) {
  char buffer[16];
  dtpack_view *source = NULL, *packed = NULL;
  int64_t written = 0;
  OK(dtpack_view_create((void*)data, type, 1, NULL, &source));
  OK(dtpack_view_bytes(buffer, sizeof buffer, NULL, &packed));
  OK(pack(source, packed, NULL, &written));
  dtpack_view_free(source);
  dtpack_view_free(packed);
  return written == size && memcmp(buffer, expected, size) == 0;
}

static void check_types(void) {
  for (size_t i = 0; i < COUNT(types); ++i) {
    dtpack_type* type = parsed(types[i].text);
    int64_t lb = 0, extent = 0;
    fprintf(stderr, "%s\n", types[i].text);
    OK(dtpack_type_extent(type, &lb, &extent));
    CHECK(lb == types[i].lb && extent == types[i].extent);
    CHECK(packs(dtpack_pack, letters + 8, type, types[i].packed, strlen(types[i].packed)));
    dtpack_type_free(type);
  }
}

static void check_signatures(void) {
  for (size_t i = 0; i < COUNT(signatures); ++i) {
    dtpack_type* type = parsed(signatures[i].text);
    uint64_t hash = 1;
    fprintf(stderr, "%s\n", signatures[i].text);
    OK(dtpack_signature_hash(type, 1, &hash));
    CHECK(hash == signatures[i].hash);
    dtpack_type_free(type);
  }
}

static void check_external32(void) {
  for (size_t i = 0; i < COUNT(external32); ++i) {
    dtpack_type* type = parsed(external32[i].text);
    const char* bytes = external32[i].bytes;
    fprintf(stderr, "%s\n", external32[i].text);
    CHECK(packs(dtpack_pack_external32, external32[i].value, type, bytes, external32[i].size));

    // Padding may differ, so what was read is compared in its external form.
    long double read = 0;
    dtpack_view *stored = NULL, *destination = NULL;
    OK(dtpack_view_bytes((void*)bytes, external32[i].size, NULL, &stored));
    OK(dtpack_view_create(&read, type, 1, NULL, &destination));
    OK(dtpack_unpack_external32(stored, destination, NULL, NULL));
    CHECK(packs(dtpack_pack_external32, &read, type, bytes, external32[i].size));
    dtpack_view_free(stored);
    dtpack_view_free(destination);
    dtpack_type_free(type);
  }
}

int main(void) {
  check_types();
  check_signatures();
  check_external32();
  return 0;
}
