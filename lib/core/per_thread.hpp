// State that belongs to a thread, and is there whenever that thread runs.
#pragma once

#include <pthread.h>

#include "core/likely.hpp"

namespace xtape::detail {

/// One `T` a thread, made on first use. A `thread_local` would be destroyed before global Tensors
/// and tapes, which still need it. This one goes after every `thread_local`, comes back if it is
/// used again, and on the main thread is never destroyed.
template <class T>
class PerThread {
 public:
  static T& get() { return XTAPE_LIKELY(instance_ != nullptr) ? *instance_ : create(); }

  /// Null if this thread has not used it yet.
  static T* existing() { return instance_; }

 private:
  __attribute__((noinline)) static T& create() {
    static const pthread_key_t key = [] {
      pthread_key_t made{};
      pthread_key_create(&made, [](void* instance) {
        instance_ = nullptr;
        delete static_cast<T*>(instance);
      });
      return made;
    }();
    instance_ = new T;
    pthread_setspecific(key, instance_);
    return *instance_;
  }

  static inline __thread T* instance_ __attribute__((tls_model("initial-exec"))) = nullptr;
};

}  // namespace xtape::detail
