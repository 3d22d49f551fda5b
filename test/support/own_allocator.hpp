// Defines XTAPE_OWN_ALLOCATOR under a sanitizer, whose malloc holds on to what is freed, and ends
// the program instead of refusing.
#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define XTAPE_OWN_ALLOCATOR
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define XTAPE_OWN_ALLOCATOR
#endif
#endif
