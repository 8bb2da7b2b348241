// Parameter lists for functions that stand in for MPI's.
#pragma once

#include <tuple>

namespace dtpack::pmpi {

template <class... Parameters>
std::tuple<Parameters...> parameters_of(int (*)(Parameters...));

}  // namespace dtpack::pmpi

// The `n` parameters take their types from the declaration of `f`, and are named a1, a2 and so on.
#define DTPACK_PARAMETERS(f, n) DTPACK_LIST_##n(DTPACK_PARAMETER, f)
#define DTPACK_ARGUMENTS(n) DTPACK_LIST_##n(DTPACK_ARGUMENT, )

#define DTPACK_PARAMETER(f, n) \
  std::tuple_element_t<(n) - 1, decltype(::dtpack::pmpi::parameters_of(f))> a##n
#define DTPACK_ARGUMENT(f, n) a##n
#define DTPACK_LIST_1(item, f) item(f, 1)
#define DTPACK_LIST_2(item, f) DTPACK_LIST_1(item, f), item(f, 2)
#define DTPACK_LIST_3(item, f) DTPACK_LIST_2(item, f), item(f, 3)
#define DTPACK_LIST_4(item, f) DTPACK_LIST_3(item, f), item(f, 4)
#define DTPACK_LIST_5(item, f) DTPACK_LIST_4(item, f), item(f, 5)
#define DTPACK_LIST_6(item, f) DTPACK_LIST_5(item, f), item(f, 6)
#define DTPACK_LIST_7(item, f) DTPACK_LIST_6(item, f), item(f, 7)
#define DTPACK_LIST_8(item, f) DTPACK_LIST_7(item, f), item(f, 8)
#define DTPACK_LIST_9(item, f) DTPACK_LIST_8(item, f), item(f, 9)
#define DTPACK_LIST_10(item, f) DTPACK_LIST_9(item, f), item(f, 10)
#define DTPACK_LIST_11(item, f) DTPACK_LIST_10(item, f), item(f, 11)
#define DTPACK_LIST_12(item, f) DTPACK_LIST_11(item, f), item(f, 12)
#define DTPACK_LIST_13(item, f) DTPACK_LIST_12(item, f), item(f, 13)
