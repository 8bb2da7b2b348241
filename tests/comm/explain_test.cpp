// What Comm::explain says, against what a send then hands to MPI.
#include "fixture.hpp"
#include "spy.hpp"

namespace dtpack::test {
namespace {

class ExplainedMessage : public OnPath {};

TEST_P(ExplainedMessage, TellsWhatASendDoes) {
  for (const Sample& sample :
       {dense(eager_bytes), short_blocks(eager_bytes), long_blocks(rendezvous_bytes)}) {
    const Data data = make(sample, 1);
    const Explanation explanation = comm.explain(data.view(), options());
    Bytes received(data.view().size());
    Request request = comm.irecv(received, peer);
    comm.send(data.view(), peer, options());
    request.wait();

    const bool as_datatype = Spy::sent_datatype != MPI_PACKED;
    const bool staged = !as_datatype && Spy::sent_address != data.buffer().data();
    const char* way = as_datatype ? "as an MPI datatype" : staged ? "staging buffer" : "straight";
    EXPECT_THAT(explanation.to_string(), testing::ContainsRegex(std::string(way) + ".*, because "));
    EXPECT_EQ(explanation.staging_bytes, staged ? data.view().size() : 0);
    if (staged) {
      EXPECT_EQ(explanation.staging_memory, bytes(Spy::sent_address, 1).memory());
    }
  }
}

DTPACK_ON_EVERY_PATH(ExplainedMessage);

TEST_F(TwoRanks, ExplainSaysWhyDeviceDataIsStaged) {
  const std::array<float, 4> data{};
  EXPECT_THAT(
      Comm(raw, {.cuda_aware = false}).explain({data, {.memory = Memory::device}}).to_string(),
      testing::HasSubstr("not CUDA-aware\nstaging      16 bytes of pinned memory"));
}

}  // namespace
}  // namespace dtpack::test
