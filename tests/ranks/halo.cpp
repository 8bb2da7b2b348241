#include "halo.hpp"

namespace dtpack::test {

Halo::Halo(int rank, int ranks) : rank_(rank), ranks_(ranks) {
  for (int code = 0; code < 27; ++code) {
    const Cell toward{code / 9 - 1, code / 3 % 3 - 1, code % 3 - 1};
    if (toward == Cell{}) continue;
    sends.push_back(region((rank + toward[0] + ranks) % ranks, toward, false));
    receives.push_back(
        region((rank - toward[0] + ranks) % ranks, {-toward[0], -toward[1], -toward[2]}, true));
  }
}

std::int64_t Halo::index_of(const Cell& cell) const {
  if (rank_ % 2 == 0) return (cell[0] * (interior[1] + 2) + cell[1]) * (interior[2] + 2) + cell[2];
  return (cell[2] * (interior[1] + 2) + cell[1]) * (interior[0] + 2) + cell[0];
}

Region Halo::region(int peer, const Cell& direction, bool is_ghost) const {
  Cell first{};
  std::array<std::int64_t, 3> shape{};
  for (int d = 0; d < 3; ++d) {
    shape[d] = direction[d] == 0 ? interior[d] : 1;
    first[d] = (direction[d] > 0 ? interior[d] : 1) + (is_ghost ? direction[d] : 0);
  }
  static constexpr double nowhere = 0;
  const View box = tensor(&nowhere, float64, shape,
                          {index_of({1, 0, 0}), index_of({0, 1, 0}), index_of({0, 0, 1})},
                          {.memory = Memory::host});
  return {peer, box.type(), index_of(first) * 8};
}

/// `value(number, is_ghost, copies)`, where `copies` counts a cell and its ghosts.
template <class Value>
std::vector<double> Halo::slab(int field, const Value& value) const {
  std::vector<double> cells((interior[0] + 2) * (interior[1] + 2) * (interior[2] + 2));
  for (int i = 0; i < std::ssize(cells); ++i) {
    const Cell cell{i % (interior[0] + 2), i / (interior[0] + 2) % (interior[1] + 2),
                    i / (interior[0] + 2) / (interior[1] + 2)};
    int number = field;
    int copies = 1;
    bool is_ghost = false;
    for (int d = 0; d < 3; ++d) {
      const int length = interior[d] * (d == 0 ? ranks_ : 1);
      number = number * 100 + ((d == 0 ? rank_ * interior[0] : 0) + cell[d] - 1 + length) % length;
      copies *= cell[d] == 1 || cell[d] == interior[d] ? 2 : 1;
      is_ghost = is_ghost || cell[d] == 0 || cell[d] > interior[d];
    }
    cells[index_of(cell)] = value(number, is_ghost, copies);
  }
  return cells;
}

std::vector<double> Halo::before(int field) const {
  return slab(field, [](int number, bool is_ghost, int) { return is_ghost ? -1 : number; });
}

std::vector<double> Halo::filled(int field) const {
  return slab(field, [](int number, bool, int) { return number; });
}

std::vector<double> Halo::summed(int field) const {
  return slab(field, [](int number, bool is_ghost, int copies) {
    return number * (is_ghost ? 1 : copies);
  });
}

}  // namespace dtpack::test
