#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <initializer_list>
#include <string>

#include "dtpack/error.hpp"
#include "dtpack/memory.hpp"
#include "support/buffer.hpp"

/// Reports a test as skipped where neither a GPU nor the emulator is there.
#define DTPACK_SKIP_WITHOUT_GPU() \
  if (::dtpack::device_count() == 0) GTEST_SKIP() << "no GPU"

namespace dtpack::test {

/// Names the first difference, where printing both would flood the log.
inline ::testing::AssertionResult same_bytes(const Bytes& actual, const Bytes& expected) {
  if (actual == expected) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << actual.size() << " bytes differ from the " << expected.size()
         << " expected, first at byte "
         << std::ranges::mismatch(actual, expected).in1 - actual.begin();
}

/// Expects `call` to throw an Error with `code`, whose message holds all of `phrases`.
template <class Call>
void expect_error(const Call& call, ErrorCode code, std::initializer_list<const char*> phrases) {
  try {
    static_cast<void>(call());
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    for (const char* phrase : phrases) EXPECT_THAT(error.what(), ::testing::HasSubstr(phrase));
    return;
  }
  ADD_FAILURE() << "no error was thrown; expected one that says \"" << *phrases.begin() << '"';
}

}  // namespace dtpack::test
