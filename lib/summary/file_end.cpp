#include "summary/file_end.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <new>

#include "core/check.hpp"

namespace xtape::detail {

struct FileEnd::Shared {
  pthread_mutex_t mutex;
  std::int64_t offset;
};

FileEnd::FileEnd() {
  void* page =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) fail<MemoryError>("Writer", "the system refused a page of memory");
  shared_ = new (page) Shared{};

  // A robust mutex is released when its holder is killed. Emulators may have none.
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  for (const int robustness : {PTHREAD_MUTEX_ROBUST, PTHREAD_MUTEX_STALLED}) {
    pthread_mutexattr_setrobust(&attributes, robustness);
    if (pthread_mutex_init(&shared_->mutex, &attributes) == 0) break;
  }
  pthread_mutexattr_destroy(&attributes);
}

// The mutex is not destroyed, since another process may still use it.
FileEnd::~FileEnd() { munmap(shared_, sizeof(Shared)); }

void FileEnd::lock() {
  // A holder that died had not moved the offset, so the next record goes over what it left.
  if (pthread_mutex_lock(&shared_->mutex) == EOWNERDEAD) pthread_mutex_consistent(&shared_->mutex);
}

void FileEnd::unlock() { pthread_mutex_unlock(&shared_->mutex); }

std::int64_t& FileEnd::offset() { return shared_->offset; }

}  // namespace xtape::detail
