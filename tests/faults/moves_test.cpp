// Faults in types and in local moves.
#include <gtest/gtest.h>

#include "dtpack/batch.hpp"
#include "dtpack/explain.hpp"
#include "dtpack/inspect.hpp"
#include "dtpack/mpi.hpp"
#include "emulator/faults.hpp"
#include "sweep.hpp"

namespace dtpack::test {
namespace {

Type nested() {
  return structure({1, 2}, {0, 400},
                   {subarray({4, 6}, {2, 3}, {1, 1}, int32), resized(ragged(), 0, 64)});
}

TEST(Faults, MakingParsingAndDescribingTypes) {
  sweep({Place::host}, [](Trial& trial) {
    Type type = byte;
    trial.step([&] {
      const Type cyclic = darray(2, 1, {6}, {Distribution::cyclic}, {1}, {2}, Order::c, int32);
      const Type listed = hindexed_block(1, {0, 40, 24}, contiguous(2, dup(int32)));
      type = structure({1, 1, 1}, {0, 1000, 2000}, {nested(), vector(2, 1, 2, cyclic), listed});
    });
    trial.step([&] { type = Type::parse(type.to_string()); });
    trial.step([&] { trial.note(Typemap(type).to_string()); });
    trial.step([&] { trial.note(explain(View(trial.stage.first(), type)).to_string()); });
  });
}

TEST(Faults, ConvertingToAndFromMpi) {
  sweep({Place::host}, [](Trial& trial) {
    MPI_Datatype datatype = MPI_DATATYPE_NULL;
    trial.step([&] { datatype = to_mpi(nested()); });
    trial.step([&] { trial.note(from_mpi(datatype).to_string()); });
    MPI_Type_free(&datatype);
  });
}

TEST(Faults, PlainMoves) {
  sweep({Place::host, Place::device}, [](Trial& trial) {
    const Stage& stage = trial.stage;
    const MoveOptions options{.stream = stage.stream};
    std::optional<View> view;
    trial.step([&] { view.emplace(stage.first(), nested()); });
    trial.step([&] { prepare(*view); });
    trial.move([&] { pack(*view, bytes(stage.second(), 88), options); });
    trial.move([&] { unpack(bytes(stage.second(), 32), View(stage.first(), ragged()), options); });
  });
}

TEST(Faults, CopyAndAccumulate) {
  sweep({Place::host, Place::device}, [](Trial& trial) {
    const Stage& stage = trial.stage;
    const MoveOptions options{.stream = stage.stream, .checked = true};
    const auto columns = [&] { return tensor(stage.second(), int32, {4, 2}, {1, 8}); };
    trial.move([&] { copy(View(stage.first(), ragged()), columns(), options); });
    trial.move([&] { accumulate(columns(), View(stage.first(), ragged()), Op::sum, options); });
  });
}

TEST(Faults, BatchesAndIndices) {
  sweep({Place::host, Place::device}, [](Trial& trial) {
    const Stage& stage = trial.stage;
    std::optional<Batch> batch;
    trial.step([&] {
      const View rows = tensor(stage.first() + 100, int32, {4, 2}, {4, 1});
      batch.emplace(
          Views{View(stage.first() + 10, ragged()), indexed(rows, View(stage.first(), int32, 3))});
    });
    trial.move([&] { pack(*batch, bytes(stage.second(), 56), {.stream = stage.stream}); });
    trial.move([&] {
      unpack(bytes(stage.second(), 56), *batch, {.stream = stage.stream, .checked = true});
    });
  });
}

TEST(Faults, AMoveUnderCapture) {
  sweep({Place::device}, [](Trial& trial) {
    const Stage& stage = trial.stage;
    std::optional<View> view;
    trial.step([&] { prepare(view.emplace(stage.first(), ragged())); });
    std::optional<emulator::Backstage> backstage(std::in_place);
    const Graph graph(stage.stream.handle(), [&] {
      backstage.reset();
      trial.step([&] { pack(*view, bytes(stage.second(), 32), {.stream = stage.stream}); });
      view.reset();
      backstage.emplace();
    });
    graph.launch(stage.stream.handle());
    trial.note_data();
  });
}

}  // namespace
}  // namespace dtpack::test
