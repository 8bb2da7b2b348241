// What surrounds the manual's examples. They run on two ranks, and their GPU is the emulator.
#pragma once

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

#include "dtpack/comm.hpp"
#include "dtpack/dtpack.hpp"
#include "support/buffer.hpp"
#include "support/cuda.hpp"

namespace dt = dtpack;

namespace manual {

using testing::ElementsAre;

class Manual : public testing::Test {
 protected:
  const dt::test::OwnStream own_stream;
  cudaStream_t stream = own_stream.get();
  const dt::Comm world{MPI_COMM_WORLD};
  const int rank = world.rank();
  const int peer = 1 - rank;
};

template <class T>
std::vector<T> counting(std::int64_t size, int first = 0) {
  std::vector<T> numbers(size);
  std::iota(numbers.begin(), numbers.end(), static_cast<T>(first));
  return numbers;
}

template <class T>
class OnDevice {
 public:
  explicit OnDevice(const std::vector<T>& values)
      : buffer_(std::as_bytes(std::span(values)), dt::Memory::device), size_(values.size()) {}

  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(buffer_.data()); }
  [[nodiscard]] dt::View view() const { return std::span(data(), size_); }
  /// Waits for the device.
  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> values(size_);
    std::ranges::copy(buffer_.read(), std::as_writable_bytes(std::span(values)).begin());
    return values;
  }

 private:
  dt::test::Buffer buffer_;
  std::size_t size_;
};

/// Takes what is written to `std::cout` while it lives.
class Printed {
 public:
  Printed() = default;
  Printed(const Printed&) = delete;
  Printed& operator=(const Printed&) = delete;
  ~Printed() { std::cout.rdbuf(original_); }

  /// After a line break, as a raw string that holds an output block begins.
  [[nodiscard]] std::string text() const { return '\n' + text_.str(); }

 private:
  std::ostringstream text_;
  std::streambuf* original_ = std::cout.rdbuf(text_.rdbuf());
};

/// The message of the error that `call` throws, in the form of `Printed::text`.
template <class Call>
std::string error_of(const Call& call) {
  try {
    call();
  } catch (const dt::Error& error) {
    return '\n' + std::string(error.what()) + '\n';
  }
  return "no error";
}

}  // namespace manual
