#include "comm/shared_memory/segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <string>
#include <system_error>
#include <utility>

#include "comm/tuning.hpp"

namespace dtpack::detail {
namespace {

std::atomic<int> live_segments = 0;

[[noreturn]] void throw_errno(int code = errno) {
  throw std::system_error(code, std::generic_category());
}

/// The kernel lets only those open it who may read the owner's memory anyway.
std::array<char, 48> path_of(const SegmentAddress& address) {
  std::array<char, 48> path{};
  static_cast<void>(std::snprintf(path.data(), path.size(), "/proc/%d/fd/%d", address.process,
                                  address.descriptor));
  return path;
}

}  // namespace

bool SegmentAddress::is_gone() const {
  struct stat found{};
  if (stat(path_of(*this).data(), &found) == 0) return found.st_ino != inode;
  if (errno != EACCES) return errno == ENOENT || errno == ESRCH;
  // That is the answer both for a zombie, which has no memory, and for a process that has since
  // made itself private.
  std::int64_t pages = 0;
  std::ifstream("/proc/" + std::to_string(process) + "/statm") >> pages;
  return pages == 0;
}

void Unmap::operator()(std::byte* data) const noexcept {
  munmap(data - lead_bytes, lead_bytes + bytes);
}

Segment::Segment() {
  if (live_segments >= tuning::most_segments) throw_errno(EMFILE);
  const int descriptor = memfd_create("dtpack", MFD_CLOEXEC);
  if (descriptor < 0) throw_errno();
  struct stat made{};
  if (fchmod(descriptor, S_IRUSR | S_IWUSR) != 0 || fstat(descriptor, &made) != 0) {
    const int code = errno;
    close(descriptor);
    throw_errno(code);
  }
  address_ = {getpid(), descriptor, made.st_ino};
  ++live_segments;
}

Segment::~Segment() {
  close(address_.descriptor);
  --live_segments;
}

void Segment::reserve(std::int64_t bytes) const {
  // Past this limit the kernel would kill the process with SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_less(limit.rlim_cur, bytes))
    throw_errno(EFBIG);
  while (fallocate(address_.descriptor, 0, 0, bytes) != 0) {
    if (errno != EINTR) throw_errno();
  }
}

Mapping Segment::map(const SegmentAddress& address, std::int64_t offset, std::int64_t bytes) {
  // The path may lead to another process's file, which must not even be opened.
  struct stat found{};
  if (stat(path_of(address).data(), &found) != 0) throw_errno();
  if (found.st_ino != address.inode || !S_ISREG(found.st_mode) || found.st_nlink != 0)
    throw_errno(ESRCH);
  const int descriptor = open(path_of(address).data(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) throw_errno();
  const std::int64_t lead_bytes = offset % sysconf(_SC_PAGESIZE);
  void* const data = mmap(nullptr, lead_bytes + bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                          descriptor, offset - lead_bytes);
  const int code = errno;
  close(descriptor);
  if (data == MAP_FAILED) throw_errno(code);
  return {static_cast<std::byte*>(data) + lead_bytes, Unmap{lead_bytes, bytes}};
}

std::uint64_t machine_id() {
  std::string text;
  struct stat process_ids{};
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> text) ||
      stat("/proc/self/ns/pid", &process_ids) != 0)
    throw_errno(ENOENT);
  const char* const told = std::getenv("DTPACK_HOST_ID");  // NOLINT(concurrency-mt-unsafe)
  text += ' ' + std::to_string(process_ids.st_ino) + ' ' + std::to_string(geteuid()) + ' ';
  return std::hash<std::string>()(text + (told != nullptr ? told : ""));
}

}  // namespace dtpack::detail
