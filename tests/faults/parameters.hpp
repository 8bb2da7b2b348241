// Parameter lists for functions that stand in for MPI's.
#pragma once

#include <tuple>

namespace dtpack::test {

template <class... Parameters>
std::tuple<Parameters...> parameters_of(int (*)(Parameters...));

}  // namespace dtpack::test

// The parameters take their types from the declaration of `f`, and are named a1, a2 and so on.
#define PARAMETER(f, n) std::tuple_element_t<(n) - 1, decltype(dtpack::test::parameters_of(f))> a##n
#define ARGUMENT(f, n) a##n
#define LIST_1(item, f) item(f, 1)
#define LIST_2(item, f) LIST_1(item, f), item(f, 2)
#define LIST_3(item, f) LIST_2(item, f), item(f, 3)
#define LIST_4(item, f) LIST_3(item, f), item(f, 4)
#define LIST_5(item, f) LIST_4(item, f), item(f, 5)
#define LIST_6(item, f) LIST_5(item, f), item(f, 6)
#define LIST_7(item, f) LIST_6(item, f), item(f, 7)
#define LIST_8(item, f) LIST_7(item, f), item(f, 8)
#define LIST_9(item, f) LIST_8(item, f), item(f, 9)
#define LIST_10(item, f) LIST_9(item, f), item(f, 10)
#define LIST_11(item, f) LIST_10(item, f), item(f, 11)
#define LIST_12(item, f) LIST_11(item, f), item(f, 12)
